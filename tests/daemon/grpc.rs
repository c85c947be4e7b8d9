//! The gRPC contract, for clients other than our front-end. The daemon trusts none of them.

use tokio_stream::{Stream, StreamExt};
use tonic::Code;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use toolcell_harness::{Daemon, Folder, assert_contains, probe, processes};
use toolcell_proto::call_event::Event;
use toolcell_proto::call_request::Part;
use toolcell_proto::end::Outcome;
use toolcell_proto::toolcell_client::ToolcellClient;
use toolcell_proto::{CallRequest, End, ListFilesRequest, Start, WatchRequest, start};

async fn connect(daemon: &Daemon) -> Channel {
    Endpoint::try_from(format!("unix://{}", daemon.socket)).unwrap().connect().await.unwrap()
}

fn start(arguments: &str, size: u64) -> Part {
    let target = Some(start::Target::Tool("jq_filter".into()));
    Part::Start(Start { target, arguments: arguments.to_string().into(), arguments_size: size })
}

async fn call(
    daemon: &Daemon,
    parts: impl Stream<Item = Part> + Send + 'static,
) -> tonic::Result<End> {
    let requests = parts.map(|part| CallRequest { part: Some(part) });
    let mut events = ToolcellClient::new(connect(daemon).await).call(requests).await?.into_inner();
    loop {
        if let Some(Event::End(end)) = events.message().await?.expect("an end").event {
            return Ok(end);
        }
    }
}

#[tokio::test]
async fn the_standard_health_service_answers() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    let mut health = HealthClient::new(connect(&daemon).await);
    for service in ["", "toolcell.v1.Toolcell"] {
        let answer = health.check(HealthCheckRequest { service: service.into() }).await.unwrap();
        assert_eq!(answer.get_ref().status(), ServingStatus::Serving);
    }
}

#[tokio::test]
async fn arguments_are_checked_again_whatever_the_client_claims() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]\n[limits]\ntimeout = \"2s\"");
    let (head, tail) = (r#"{"filter_expr":"#, r#""1"}"#);
    let size = (head.len() + tail.len()) as u64;
    let chunk = |text: &'static str| Part::Chunk(text.into());
    let whole = call(&daemon, tokio_stream::iter([start(head, size), chunk(tail)])).await.unwrap();
    assert_eq!(whole.outcome(), Outcome::Success);
    for (parts, cause) in [
        (vec![start(head, 16 << 20 | 1)], "16 MiB"),
        (vec![start(head, u64::MAX)], "16 MiB"),
        (vec![start(head, size)], "announced"),
        (vec![start(head, size - 1), chunk(tail)], "announced"),
        (vec![start(head, 0)], "JSON"),
        (vec![start(r#"{"filter_expr":"1","filter_expr":"2"}"#, 0)], "filter_expr"),
    ] {
        let end = call(&daemon, tokio_stream::iter(parts)).await.unwrap();
        assert_eq!(end.outcome(), Outcome::Refused, "{}", end.message);
        assert_contains(&end.message, cause);
    }
    let stalled = tokio_stream::once(start(head, size)).chain(tokio_stream::pending());
    assert_contains(&call(&daemon, stalled).await.unwrap().message, "announced");
}

#[tokio::test]
async fn malformed_requests_get_a_status() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    for (parts, code) in [
        (vec![], Code::InvalidArgument),
        (vec![Part::Chunk("1".into())], Code::InvalidArgument),
        (vec![Part::Start(Start::default())], Code::NotFound),
        (vec![start(&" ".repeat(1 << 20), 0)], Code::OutOfRange),
    ] {
        assert_eq!(call(&daemon, tokio_stream::iter(parts)).await.unwrap_err().code(), code);
    }
    let mut client = ToolcellClient::new(connect(&daemon).await);
    let page = client.list_files(ListFilesRequest { cursor: "nonsense".into() }).await;
    assert_eq!(page.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn one_callers_open_requests_are_bounded_across_its_connections() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    let mut clients = [connect(&daemon).await, connect(&daemon).await].map(ToolcellClient::new);
    let mut open = Vec::new();
    for index in 0..768 {
        open.push(clients[index % 2].watch(WatchRequest::default()).await.unwrap());
    }
    assert_eq!(
        clients[0].watch(WatchRequest::default()).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
}

#[tokio::test]
async fn a_client_that_never_reads_neither_grows_the_daemon_nor_keeps_its_slot() {
    let folder = Folder::new();
    let tool = probe::tool("probe", "limits = { output = \"1GiB\", timeout = \"2s\" }");
    let daemon =
        Daemon::start(&folder, &format!("[bundles.jq]\n[limits]\nconcurrency = 1\n{tool}"));
    let small = || call(&daemon, tokio_stream::once(start(r#"{"filter_expr":"1"}"#, 0)));
    let peak = || processes::kibibytes(daemon.child.id(), "status", "VmHWM").unwrap();
    small().await.unwrap();
    let before = peak();
    let flood = Start {
        target: Some(start::Target::Tool("probe".into())),
        arguments: probe::arguments(&["stdout", "500"]).to_string().into(),
        arguments_size: 0,
    };
    let request = tokio_stream::once(CallRequest { part: Some(Part::Start(flood)) });
    let _unread = ToolcellClient::new(connect(&daemon).await).call(request).await.unwrap();
    assert_eq!(small().await.unwrap().outcome(), Outcome::Success);
    assert_contains(&daemon.log(), r#""limit":"timeout""#);
    assert!(peak() - before < 16 << 10, "grew from {before} to {} KiB", peak());
}
