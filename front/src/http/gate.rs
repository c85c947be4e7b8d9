//! What every HTTP request must show: a Host of ours, no foreign Origin, and the token.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use axum::response::{IntoResponse, Response};
use hyper::header::{AUTHORIZATION, CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use crate::cli::HttpFlags;

pub const TOKEN_VARIABLE: &str = "TOOLCELL_TOKEN";

const MIN_TOKEN_LENGTH: usize = 16;
const HOW_TO_MAKE_ONE: &str = "Make one with\n    \
    (umask 077; head -c 24 /dev/urandom | base64 > token)\n\
    and pass --token-file token, or put it in TOOLCELL_TOKEN";

pub struct Gate {
    token: String,
    proxy: Option<Authority>,
}

pub enum Refusal {
    Host,
    Origin,
    Token,
}

impl Gate {
    pub fn new(address: SocketAddr, flags: &HttpFlags) -> Result<Self, String> {
        if !address.ip().is_loopback() && flags.behind_proxy.is_none() {
            return Err(format!(
                "{address} is not a loopback address, and toolcell does no TLS. Put a TLS proxy in \
                 front and give its public name with --behind-proxy HOST, or give just a port"
            ));
        }
        let token = read_token(flags.token_file.as_deref())?;
        Ok(Self { token, proxy: flags.behind_proxy.clone() })
    }

    /// Takes the token out of the headers, so that no log further in can show it.
    pub fn admit(&self, headers: &mut HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.filter(|host| self.is_ours(host.host())).ok_or(Refusal::Host)?;

        let is_same_origin = |origin: &str| match origin.split_once("://") {
            Some(("http", origin)) => is_loopback(host.host()) && host == origin,
            Some(("https", origin)) => self.proxy.as_ref().is_some_and(|proxy| proxy == origin),
            _ => false,
        };
        if !headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_same_origin)) {
            return Err(Refusal::Origin);
        }

        let credentials = headers.remove(AUTHORIZATION).ok_or(Refusal::Token)?;
        let (scheme, token) = credentials
            .to_str()
            .ok()
            .and_then(|text| text.split_once(' '))
            .ok_or(Refusal::Token)?;
        let matches: bool = token.trim_start().as_bytes().ct_eq(self.token.as_bytes()).into();
        if scheme.eq_ignore_ascii_case("bearer") && matches { Ok(()) } else { Err(Refusal::Token) }
    }

    fn is_ours(&self, name: &str) -> bool {
        let is_proxy = |proxy: &Authority| proxy.host().eq_ignore_ascii_case(name);
        is_loopback(name) || self.proxy.as_ref().is_some_and(is_proxy)
    }
}

fn is_loopback(name: &str) -> bool {
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn read_token(file: Option<&Path>) -> Result<String, String> {
    let text = match file {
        Some(file) => std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read the token from {}: {error}", file.display()))?,
        None => std::env::var(TOKEN_VARIABLE)
            .map_err(|_| format!("HTTP needs a bearer token. {HOW_TO_MAKE_ONE}"))?,
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.len() < MIN_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!(
            "the token must be at least {MIN_TOKEN_LENGTH} ASCII characters, with no spaces. \
             {HOW_TO_MAKE_ONE}"
        ));
    }
    Ok(token.into())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // A stranger does not get to hold one of our connections.
        let close = [(CONNECTION, "close")];
        let forbidden = |why| (StatusCode::FORBIDDEN, close.clone(), why).into_response();
        match self {
            Self::Host => forbidden("Host must be a loopback name or the one in --behind-proxy\n"),
            Self::Origin => forbidden("requests from another Origin are refused\n"),
            Self::Token => {
                let challenge = [(WWW_AUTHENTICATE, "Bearer")];
                let why = "send this server's token as `Authorization: Bearer TOKEN`\n";
                (StatusCode::UNAUTHORIZED, close, challenge, why).into_response()
            }
        }
    }
}
