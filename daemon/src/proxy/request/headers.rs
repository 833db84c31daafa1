//! What an HTTP intermediary must do to heads (RFC 9110, 9112, 9113), and no more.

use crate::{error::Refusal, http::body::Body};
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Request, Response, StatusCode, Uri, Version, request::Parts};
use hyper::ext::ReasonPhrase;
use serde_json::json;
use toolgate_api::ErrorType;
use toolgate_policy::{Host, HostPort};
use toolgate_wire::model::Api;

const HOP_BY_HOP: [HeaderName; 8] = [
    header::CONNECTION,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
    header::PROXY_AUTHENTICATE,
    HeaderName::from_static("proxy-connection"),
    HeaderName::from_static("keep-alive"),
];

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The members of a comma-separated header, over all its lines.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Whether a member starts with `prefix`, in any letter case.
pub fn lists(headers: &HeaderMap, name: HeaderName, prefix: &str) -> bool {
    let starts =
        |item: &[u8]| item.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
    items(headers, name).any(starts)
}

pub fn is_event_stream(headers: &HeaderMap, name: HeaderName) -> bool {
    lists(headers, name, "text/event-stream")
}

/// False for a plain GET, as of a page or a package whose path only happens to end like a model API's.
pub fn may_be_api_client(head: &Parts) -> bool {
    !head.method.is_safe()
        || head.headers.contains_key(header::UPGRADE)
        || lists(&head.headers, header::ACCEPT, "application/json")
        || is_event_stream(&head.headers, header::ACCEPT)
}

/// In a request to a proxy, the URI names the host and the header does not count.
pub fn take_host_from_uri<B>(request: &mut Request<B>) {
    let host = request.uri().authority().and_then(|authority| authority.as_str().rsplit('@').next());
    if let Some(host) = host.and_then(|host| HeaderValue::from_str(host).ok()) {
        request.headers_mut().insert(header::HOST, host);
    }
}

/// Refuses a request that would reach something other than what was checked, or in a form that we cannot read.
pub fn check_request(head: &Parts, target: &HostPort) -> Result<(), Refusal> {
    let bad = |message: &str| Err(Refusal::new(ErrorType::BadRequest, message));
    if head.method == Method::CONNECT {
        return bad("A CONNECT inside a CONNECT needs a host rule with --tunnel.");
    }
    let hosts = head.headers.get_all(header::HOST).iter();
    match hosts.count() {
        0 if head.version == Version::HTTP_11 => return bad("The request has no Host header."),
        2.. => return bad("The request has more than one Host header."),
        _ => {}
    }
    let host = head.headers.get(header::HOST).map(|host| host.to_str().unwrap_or_default());
    let is_target = |named: &str| HostPort::parse(named, Some(target.port)).is_ok_and(|named| named == *target);
    let authority = head.uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    if !host.into_iter().chain(authority).all(is_target) {
        let message = format!("This connection leads to {target}, and the request names another host.");
        return Err(Refusal::new(ErrorType::PolicyDenied, message).with_status(StatusCode::MISDIRECTED_REQUEST));
    }
    if !is_plainly_framed(&head.headers) {
        let refusal = Refusal::new(ErrorType::BadRequest, "Toolgate reads no Transfer-Encoding but chunked.");
        return Err(refusal.with_status(StatusCode::NOT_IMPLEMENTED));
    }
    Ok(())
}

/// hyper undoes only `chunked`. Another transfer coding would hide the body from the gate.
pub fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = items(headers, header::TRANSFER_ENCODING);
    codings.next().is_none_or(|coding| coding.eq_ignore_ascii_case(b"chunked")) && codings.next().is_none()
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| HOP_BY_HOP.contains(name)) {
        return;
    }
    let mut doomed: Vec<_> = items(headers, header::CONNECTION).filter_map(|name| name.try_into().ok()).collect();
    doomed.retain(|name: &HeaderName| name != header::HOST);
    doomed.extend(headers.contains_key(header::TRANSFER_ENCODING).then_some(header::CONTENT_LENGTH));
    // `remove` would move the last header into the gap, and some servers read meaning into the order.
    let (mut name, mut kept) = (None, HeaderMap::with_capacity(headers.len()));
    for (next_name, value) in headers.drain() {
        name = next_name.or(name);
        if let Some(name) = name.as_ref().filter(|name| !HOP_BY_HOP.contains(name) && !doomed.contains(name)) {
            kept.append(name.clone(), value);
        }
    }
    *headers = kept;
}

/// Makes a client's head the upstream's. It runs before the body is read, so what is judged is what is sent.
pub fn for_upstream(head: &mut Parts, target: &HostPort, secure: bool) -> Result<(), Refusal> {
    let takes_trailers = lists(&head.headers, header::TE, "trailers");
    strip_hop_by_hop(&mut head.headers);
    if takes_trailers {
        head.headers.insert(header::TE, HeaderValue::from_static("trailers"));
        // On h2, hyper would drop what Connection names, and gRPC servers insist on TE.
        if head.version != Version::HTTP_2 {
            head.headers.insert(header::CONNECTION, HeaderValue::from_static("te"));
        }
    }
    if head.version == Version::HTTP_2 {
        // The upstream may speak HTTP/1.1, which allows one Cookie line. Its Host is then made from the URI.
        head.headers.remove(header::HOST);
        let crumbs: Vec<_> = head.headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let (2.., Ok(cookie)) = (crumbs.len(), HeaderValue::from_bytes(&crumbs.join(&b"; "[..]))) {
            head.headers.insert(header::COOKIE, cookie);
        }
    }
    // Built from the checked target, since the pool dials what the URI says.
    let (scheme, default_port) = if secure { (http::uri::Scheme::HTTPS, 443) } else { (http::uri::Scheme::HTTP, 80) };
    let authority = match &target.host {
        _ if target.port != default_port => target.to_string(),
        Host::Ip(std::net::IpAddr::V6(ip)) => format!("[{ip}]"),
        host => host.to_string(),
    };
    let path = head.uri.path_and_query().cloned().unwrap_or_else(|| http::uri::PathAndQuery::from_static("/"));
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build();
    head.uri = uri.map_err(|error| Refusal::new(ErrorType::BadRequest, format!("The URL is not valid: {error}")))?;
    Ok(())
}

/// For a body that the daemon has rewritten or decoded.
pub fn forget_representation(headers: &mut HeaderMap) {
    for name in ["content-length", "content-encoding", "content-md5", "content-digest", "repr-digest", "digest"] {
        headers.remove(name);
    }
}

/// Spares decoding an answer that may be rewritten. One that comes encoded anyway is still read.
pub fn ask_for_identity(head: &mut Parts) {
    if head.headers.contains_key(header::ACCEPT_ENCODING) && !is_signed(head) {
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
}

/// Whether an edit would break the request's signature: AWS SigV4, or RFC 9421.
pub fn is_signed(head: &Parts) -> bool {
    lists(&head.headers, header::AUTHORIZATION, "AWS4-")
        || head.headers.contains_key("signature-input")
        || head.uri.query().is_some_and(|query| query.contains("X-Amz-Signature="))
}

/// Who will read a refusal. Each client shows only an error of its own shape.
#[derive(Clone, Copy)]
pub enum ErrorFormat {
    Model(Api),
    Git,
    Npm,
    Other,
}

impl ErrorFormat {
    pub fn of<B>(request: &Request<B>) -> Self {
        let agent = text(request.headers(), header::USER_AGENT).unwrap_or_default();
        match Api::of_path(request.uri().path()) {
            Some(api) => Self::Model(api),
            None if agent.starts_with("git/") => Self::Git,
            None if agent.starts_with("npm/") => Self::Npm,
            None => Self::Other,
        }
    }

    pub fn refusal(self, refusal: &Refusal) -> Response<Body> {
        // For a proxied request, the refused address is no fault of the request's form.
        let forbidden =
            (refusal.kind == ErrorType::SsrfBlocked).then(|| refusal.clone().with_status(StatusCode::FORBIDDEN));
        let refusal = forbidden.as_ref().unwrap_or(refusal);
        let Refusal { kind, message, status, .. } = refusal;
        let json = |content| refusal.response_with("application/json", content);
        let mut response = match self {
            Self::Model(api) => json(api.error_body(status.as_u16(), kind.as_str(), message)),
            Self::Git => refusal.response_with("text/plain; charset=utf-8", format!("{message}\n").into_bytes()),
            Self::Npm => json(json!({"error": message}).to_string().into_bytes()),
            Self::Other => refusal.to_response(),
        };
        // pip and some others show nothing but the reason phrase.
        let phrase = refusal.rule.as_ref().map(|rule| format!("Refused by Toolgate rule {rule}"));
        if let Some(Ok(phrase)) = phrase.map(ReasonPhrase::try_from) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}
