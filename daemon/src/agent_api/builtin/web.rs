//! The three tools that make an HTTP request.

use super::{catalog::Tool, embedded_calls::Hop, fetchable, guard_again};
use crate::agent_api::Context;
use crate::agent_api::outbound::{self, MAX_REDIRECTS, Outbound};
use crate::http::body::Received;
use crate::{error::Failure, http::decoded_body::DecodedBody};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header};
use mime::Mime;
use serde_json::{Map, Value, json};
use toolgate_policy::keys::names_credential;
use toolgate_wire::json::parse_unique;
use url::Url;

const MAX_TEXT: usize = 2 << 20;

/// The last answer in a chain of redirects.
struct Arrival {
    url: Url,
    response: Response<Received>,
    hop: Hop,
}

pub async fn fetch(out: &mut Outbound<'_>, url: Url) -> Result<Value, Failure> {
    let arrival = follow(out, Tool::WebFetch, url, Value::Null).await?;
    let (status, content_type) = (arrival.response.status(), content_type(&arrival.response));
    if content_type.is_empty() || content_type.parse().is_ok_and(is_text) {
        let result = read(out, arrival, "content").await?;
        if content_type.is_empty()
            && status.is_success()
            && result["content"].as_str().is_some_and(|text| text.contains('\0'))
        {
            return Err(Failure::bad_request("url: it serves binary data, and web_fetch takes only text-like types"));
        }
        return Ok(result);
    }
    if status.is_success() {
        return Err(Failure::bad_request(format!(
            "url: it serves {content_type:.100}, and web_fetch takes only text-like types"
        )));
    }
    Ok(
        json!({"url": arrival.url, "status": status.as_u16(), "content_type": content_type, "content": "", "truncated": false}),
    )
}

pub async fn request(out: &mut Outbound<'_>, method: Method, url: Url, body: Value) -> Result<Value, Failure> {
    // Models often write a JSON body as a string.
    let spelled_out = body.as_str().and_then(|text| parse_unique(text.as_bytes()).ok());
    let body = spelled_out.filter(|json| json.is_object() || json.is_array()).unwrap_or(body);
    let arrival = follow(out, Tool::HttpRequest(method), url, body).await?;
    read(out, arrival, "body").await
}

pub async fn head(out: &mut Outbound<'_>, url: Url) -> Result<Value, Failure> {
    let Arrival { url, response, .. } = follow(out, Tool::HttpHead, url, Value::Null).await?;
    let joined = |name: &HeaderName| {
        let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        (name.to_string(), values.collect::<Vec<_>>().join(", ").into())
    };
    let headers: Map<_, _> =
        response.headers().keys().filter(|name| !names_credential(name.as_str())).map(joined).collect();
    Ok(json!({"url": url, "status": response.status().as_u16(), "headers": headers}))
}

/// Each hop is judged as the first was: by the host rules, the guard, and the calls that its body carries.
async fn follow(out: &mut Outbound<'_>, mut tool: Tool, mut url: Url, mut body: Value) -> Result<Arrival, Failure> {
    for redirects in 0..=MAX_REDIRECTS {
        let method = tool.method();
        let mut permit = out.permit_for(method.clone(), &url)?;
        permit.secrets().is_redirect = redirects > 0;
        guard_again(out, &tool, json!({"url": url, "body": body}))?;
        let mut json = (!body.is_null()).then(|| Bytes::from(body.to_string()));
        let mut hop = out.deadline.paused(Hop::judge(permit, url.path(), &mut json)).await?;
        let accept = if let Tool::HttpRequest(_) = tool { "application/json, text/event-stream, */*" } else { "*/*" };
        let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(accept))]);
        let response = match out.deadline.run(out.send(&mut hop.permit, headers, json.clone())).await {
            Ok(response) => response,
            Err(failure) => return Err(hop.permit.fail(failure)),
        };
        hop.permit.note_http_status(response.status());
        hop.permit.note_response(response.status(), response.headers());
        let Some(next) = outbound::redirect(&url, &response) else { return Ok(Arrival { url, response, hop }) };
        url = fetchable(next)
            .map_err(|cause| Failure::bad_request(format!("url: the target of its redirect {cause}")))?;

        let status = response.status();
        let becomes_get = status == StatusCode::SEE_OTHER || (status.as_u16() < 303 && method == Method::POST);
        if becomes_get && matches!(tool, Tool::HttpRequest(_)) {
            (tool, body) = (Tool::HttpRequest(Method::GET), Value::Null);
            if method != Method::GET {
                url = out.deadline.paused(judge_get(out.cx, &tool, &url)).await?;
            }
        } else if let Some(edited) = json.and_then(|json| parse_unique(&json).ok()) {
            body = edited;
        }
    }
    Err(Failure::upstream(format!("url: it redirects more than {MAX_REDIRECTS} times")))
}

/// Rules know a GET as another tool, so it is another call. Returns the URL, which an approval may have edited.
async fn judge_get(cx: &Context, get: &Tool, url: &Url) -> Result<Url, Failure> {
    let judged = super::judge(cx, get, json!({"method": "GET", "url": url})).await;
    let explain = |why: &str| format!("The request was sent, but its redirect was not followed. {why}");
    let mut permit = judged.map_err(|failure| failure.reworded(explain))?;
    let arguments = permit.take_arguments();
    permit.complete();
    super::url(&arguments)
}

/// The result, with the body's text under `key`.
async fn read(out: &mut Outbound<'_>, arrival: Arrival, key: &str) -> Result<Value, Failure> {
    let Arrival { url, response, hop } = arrival;
    let (status, content_type) = (response.status(), content_type(&response));
    let mut bytes =
        match out.deadline.run(async { DecodedBody::of(response)?.up_to(MAX_TEXT, &mut out.held).await }).await {
            Ok(bytes) => bytes,
            Err(failure) => return Err(hop.permit.fail(failure)),
        };
    let cut = bytes.len() > MAX_TEXT;
    bytes.truncate(MAX_TEXT);
    let (text, truncated) = crate::limits::scan(bytes.len(), || decode(&hop.answered(bytes), &content_type, cut));
    Ok(json!({"url": url, "status": status.as_u16(), "content_type": content_type, key: text, "truncated": truncated}))
}

fn decode(bytes: &[u8], content_type: &str, cut: bool) -> (String, bool) {
    let charset = |media_type: Mime| Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes());
    let (text, ..) = content_type.parse().ok().and_then(charset).unwrap_or(UTF_8).decode(bytes);
    // The cut may have fallen inside a character.
    let text = text.strip_suffix(char::REPLACEMENT_CHARACTER).filter(|_| cut).unwrap_or(&text);
    (text[..text.floor_char_boundary(MAX_TEXT)].into(), cut || text.len() > MAX_TEXT)
}

fn content_type(response: &Response<Received>) -> String {
    let value = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    String::from_utf8_lossy(value).into_owned()
}

fn is_text(media_type: Mime) -> bool {
    let syntax = media_type.suffix().unwrap_or(media_type.subtype()).as_str().trim_start_matches("x-");
    media_type.type_() == mime::TEXT
        || ["json", "xml", "javascript", "ecmascript", "ndjson", "jsonl", "yaml", "toml", "sh", "www-form-urlencoded"]
            .contains(&syntax)
}
