//! Bounds each caller's open requests, from before the first byte is decoded until the last is sent.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::Service;

use super::Peer;

#[derive(Clone)]
pub struct Gate<S>(pub S);

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let place = request
            .extensions()
            .get()
            .and_then(|peer: &Peer| peer.account.requests.clone().try_acquire_owned().ok());
        let Some(place) = place else {
            let busy = Status::resource_exhausted(
                "busy: too many of your requests are open. Try again when some have ended",
            );
            return async { Ok(busy.into_http()) }.boxed();
        };
        let keep_place = |body: Body| {
            // An error has no body, and must still end the stream with its headers.
            if tonic::codegen::Body::is_end_stream(&body) {
                return body;
            }
            Body::new(body.map_frame(move |frame| {
                let _held = &place;
                frame
            }))
        };
        self.0
            .call(request)
            .map(|response| response.map(|response| response.map(keep_place)))
            .boxed()
    }
}
