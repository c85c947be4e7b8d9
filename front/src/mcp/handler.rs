//! The MCP methods, the same on every transport and in every revision of the protocol.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CompleteRequestParams, CompleteResult, CompletionInfo,
    DiscoverResult, GetPromptRequestParams, GetPromptResponse, GetPromptResult, Implementation,
    InitializeRequestParams, InitializeResult, ListPromptsResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, PromptMessage, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Role, ServerCapabilities, ServerConfig,
    SubscriptionFilter,
};
use rmcp::service::{NotificationContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::Code;
use toolcell_proto::end::Outcome;
use toolcell_proto::start::Target;
use toolcell_proto::{Catalog, FilePage};

use super::budget::{Backlog, SMALL_BYTES};
use super::changes::Notices;
use super::message::Luggage;
use super::output::Output;
use super::pages::Page;
use super::{Server, catalog, pages, reply};
use crate::daemon::Fault;
use crate::lock;

type Context = rmcp::service::RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// The handshake goes ahead without a daemon that takes longer than this.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

static SUBSCRIPTIONS: Semaphore = Semaphore::const_new(256);

pub struct Handler {
    server: Arc<Server>,
    backlogs: Vec<Backlog>,
    is_session: bool,
    /// For a client that shakes hands; taken when it has.
    notices: Mutex<Option<Notices>>,
    input_ended: CancellationToken,
}

impl Handler {
    pub fn in_session(
        server: Arc<Server>,
        backlog: Backlog,
        input_ended: CancellationToken,
    ) -> Self {
        let backlogs = vec![backlog, server.backlog.clone()];
        Self {
            notices: Some(server.changes.notices()).into(),
            server,
            backlogs,
            is_session: true,
            input_ended,
        }
    }

    pub fn for_one_request(server: Arc<Server>) -> Self {
        let input_ended = CancellationToken::new();
        Self {
            backlogs: vec![server.backlog.clone()],
            server,
            is_session: false,
            notices: None.into(),
            input_ended,
        }
    }

    async fn instructions(&self, context: &Context) -> Answer<Option<String>> {
        let excuse = |fault: &str| {
            Some(format!("When this session began, toolcell could not run tools: {fault}"))
        };
        let fetch = || async {
            let text = match timeout(HANDSHAKE_PATIENCE, self.server.fresh_catalog()).await {
                Ok(Ok(catalog)) => catalog::instructions(&catalog),
                Ok(Err(fault)) => excuse(&fault.message),
                Err(_) => excuse("sandboxd does not answer"),
            };
            Ok(text)
        };
        Ok(self.when_room(context, fetch, |text| text.as_ref().map_or(0, String::len)).await?)
    }

    /// Fetches the content of an answer, and counts it as unread if it is large. With no room for
    /// it, it is dropped and fetched again later, so that a request holds nothing while it waits.
    async fn when_room<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        context: &Context,
        fetch: impl Fn() -> F,
        size: impl Fn(&T) -> usize,
    ) -> Result<T, Fault> {
        unless_cancelled(context, async {
            let (mut turns, mut place) = (Vec::new(), None);
            loop {
                let content = fetch().await?;
                let bytes = size(&content);
                if bytes <= SMALL_BYTES {
                    return Ok(content);
                }
                if !self.backlogs.iter().any(Backlog::is_full) {
                    let count = || self.backlogs.iter().map(|it| it.add(bytes)).collect();
                    luggage(context).reservation.get_or_init(count);
                    return Ok(content);
                }
                drop(content);
                // A session stops taking requests by itself. Others could fill every place.
                if !self.is_session && place.is_none() {
                    place = Some(self.server.budget.admit_call().map_err(busy)?);
                }
                turns.clear();
                for backlog in &self.backlogs {
                    turns.push(backlog.await_turn().await);
                }
            }
        })
        .await
    }

    async fn run(&self, target: Target, context: &Context) -> Result<Output, Fault> {
        let _place = self.server.budget.admit_call().map_err(busy)?;
        let daemon = &self.server.daemon;
        let output = Output::of(daemon, target, arguments(context), context, &self.backlogs);
        unless_cancelled(context, output).await
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        // All of them whatever the policy holds now, since a reload can add any.
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("toolcell", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Answer<InitializeResult> {
        let mut result = self.negotiate_initialize(&request)?;
        context.peer.set_peer_info(request);
        result.instructions = self.instructions(&context).await?;
        Ok(result)
    }

    async fn discover(&self, context: Context) -> Answer<DiscoverResult> {
        let mut info = self.get_info();
        info.instructions = self.instructions(&context).await?;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListToolsResult> {
        refuse_cursor(request)?;
        let catalog = self.when_room(&context, || self.server.catalog(), tools_size).await?;
        Ok(ListToolsResult::with_all_items(catalog::tools(&catalog)?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let pages = &self.server.pages;
        if request.name == pages::TOOL_NAME {
            let fetch = || async { Ok(pages.read(&arguments(&context))) };
            let size = |page: &Result<Page, _>| page.as_ref().map_or(0, |page| page.bytes.len());
            let page = self.when_room(&context, fetch, size).await;
            let page = page.unwrap_or_else(|fault| Err(fault.message));
            return Ok(page
                .map_or_else(reply::error, |page| reply::page_result(&page, vec![]))
                .into());
        }
        match self.run(Target::Tool(request.name.into()), &context).await {
            Ok(output) => Ok(reply::tool_result(output, pages).into()),
            Err(unknown_tool) if unknown_tool.code == Code::NotFound => Err(unknown_tool.into()),
            Err(fault) => Ok(reply::error(fault.message).into()),
        }
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        let cursor = request.and_then(|request| request.cursor).unwrap_or_default();
        let is_first = cursor.is_empty();
        let has_jq = is_first && self.server.catalog().await?.has_jq;
        self.server.changes.follow_files().await;
        let fetch = || self.server.daemon.list_files(cursor.clone());
        let page = match self.when_room(&context, fetch, Message::encoded_len).await {
            // As with the other lists, a notice follows when the daemon is back.
            Err(fault) if fault.code == Code::Unavailable && is_first => FilePage::default(),
            page => page?,
        };
        let files = page.files.into_iter().map(catalog::file);
        let resources = has_jq.then(catalog::jq_version).into_iter().chain(files);
        let mut result = ListResourcesResult::with_all_items(resources.collect());
        result.next_cursor = Some(page.next_cursor).filter(|cursor| !cursor.is_empty());
        Ok(result)
    }

    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let not_found = |why| ErrorData::resource_not_found(why, Some(json!({"uri": uri})));
        let output = match self.run(Target::Resource(uri.clone()), &context).await {
            Err(fault) if fault.code == Code::NotFound => return Err(not_found(fault.message)),
            output => output?,
        };
        match output.end.outcome() {
            Outcome::Success => {
                Ok(ReadResourceResult::new(vec![reply::resource(uri, output)]).into())
            }
            Outcome::Refused => Err(not_found(reply::cause(&output))),
            _ => Err(ErrorData::internal_error(reply::cause(&output), None)),
        }
    }

    async fn list_prompts(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListPromptsResult> {
        refuse_cursor(request)?;
        let catalog = self.when_room(&context, || self.server.catalog(), prompts_size).await?;
        let prompts = catalog.prompts.iter().map(catalog::prompt).collect();
        Ok(ListPromptsResult::with_all_items(prompts))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Answer<GetPromptResponse> {
        let arguments = match arguments(&context) {
            none if none.is_empty() => "{}".into(),
            object => String::from_utf8_lossy(&object).into_owned(),
        };
        let fetch = || self.server.daemon.prompt(request.name.clone(), arguments.clone());
        let prompt = self.when_room(&context, fetch, Message::encoded_len).await?;
        let message = PromptMessage::new_text(Role::User, prompt.text);
        Ok(GetPromptResult::new(vec![message]).with_description(prompt.description).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Answer<CompleteResult> {
        let catalog = self.when_room(&context, || self.server.catalog(), prompts_size).await?;
        let name = request.r#ref.as_prompt_name();
        let prompt = catalog.prompts.iter().find(|prompt| Some(prompt.name.as_str()) == name);
        let prompt = prompt.ok_or_else(|| ErrorData::invalid_params("no such prompt", None))?;
        let argument = prompt.arguments.iter().filter(|it| it.name == request.argument.name);
        let choices = argument.flat_map(|argument| &argument.choices);
        let matching = choices.filter(|choice| choice.starts_with(&request.argument.value));

        let total = matching.clone().count();
        let mut completion = CompletionInfo::default();
        completion.values = matching.take(CompletionInfo::MAX_VALUES).cloned().collect();
        completion.has_more = Some(total > completion.values.len());
        completion.total = total.try_into().ok();
        Ok(CompleteResult::new(completion))
    }

    /// After a handshake, notices go out unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Some(mut notices) = lock(&self.notices).take() else { return };
        tokio::spawn(self.input_ended.clone().run_until_cancelled_owned(async move {
            while let Some(notice) = notices.next().await
                && context.peer.send_notification(notice).await.is_ok()
            {}
        }));
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        // rmcp narrows this to our capabilities.
        Some(asked.clone())
    }

    /// From revision 2026-07-28, a client asks for the notices that it wants.
    async fn listen(&self, subscription: SubscriptionContext) -> Answer<()> {
        let _slot = SUBSCRIPTIONS
            .try_acquire()
            .map_err(|_| ErrorData::internal_error("too many subscriptions are open", None))?;
        let mut notices = self.server.changes.notices();
        let forward = async {
            if subscription.accepted().resources_list_changed == Some(true) {
                self.server.changes.follow_files().await;
            }
            while let Some(notice) = notices.next().await {
                // The sink refuses the kinds that were not asked for.
                let _ = subscription.sink().send(notice).await;
            }
        };
        tokio::select! {
            () = forward => {}
            () = subscription.cancelled() => {}
            () = self.input_ended.cancelled() => {}
        }
        Ok(())
    }
}

/// The request's arguments, as the client wrote them.
fn arguments(context: &Context) -> Bytes {
    luggage(context).arguments.clone()
}

/// Over HTTP, rmcp nests the extensions.
fn luggage(context: &Context) -> &Luggage {
    let over_http = || context.extensions.get::<hyper::http::request::Parts>()?.extensions.get();
    context.extensions.get().or_else(over_http).expect("every transport attaches the luggage")
}

async fn unless_cancelled<T>(
    context: &Context,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let cancelled = || Err(Fault { code: Code::Cancelled, message: "cancelled".into() });
    context.ct.run_until_cancelled(work).await.unwrap_or_else(cancelled)
}

fn busy(message: String) -> Fault {
    Fault { code: Code::ResourceExhausted, message }
}

fn tools_size(catalog: &Arc<Catalog>) -> usize {
    catalog.tools.iter().map(Message::encoded_len).sum()
}

fn prompts_size(catalog: &Arc<Catalog>) -> usize {
    catalog.prompts.iter().map(Message::encoded_len).sum()
}

fn refuse_cursor(request: Option<PaginatedRequestParams>) -> Answer<()> {
    match request.and_then(|request| request.cursor) {
        Some(cursor) if !cursor.is_empty() => {
            Err(ErrorData::invalid_params("this list has one page; leave `cursor` out", None))
        }
        _ => Ok(()),
    }
}

impl From<Fault> for ErrorData {
    fn from(fault: Fault) -> Self {
        match fault.code {
            Code::NotFound | Code::InvalidArgument => Self::invalid_params(fault.message, None),
            _ => Self::internal_error(fault.message, None),
        }
    }
}
