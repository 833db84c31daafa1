//! A request to a model: the tools that its vendor would run, and the outputs that a stored turn is owed.

use super::body::Held;
use crate::error::Failure;
use crate::gate::{Call, Meter, Permit, Tool};
use crate::limits;
use crate::proxy::exchange::Exchange;
use crate::proxy::response::joined::JoinedAnswers;
use http::{HeaderValue, Method, Response, header, request::Parts};
use std::sync::Arc;
use toolgate_wire::model::{Api, Owed, request::ModelRequest, usage};

#[derive(Default)]
pub struct Judged {
    /// The request as it may leave, if that differs.
    pub edited: Option<Vec<u8>>,
    /// The first refusal of a hosted tool.
    removed: Option<Failure>,
    /// The outputs in it that are due no longer once the vendor has accepted it.
    pub paid: Vec<Owed>,
    pub model: Option<String>,
    /// So that nothing has to walk the history again.
    pub settings: Option<Vec<u8>>,
}

/// Counts the answer to one request.
pub struct Counting {
    pub meter: Arc<Meter>,
    /// The daemon asked for the counts, so its client does not expect their event.
    pub is_hidden: bool,
}

/// Returns [`Judged::paid`] first, and [`Judged::settings`] last.
pub async fn judge_request(
    exchange: &Exchange,
    permit: &mut Permit,
    api: Api,
    can_edit: bool,
    head: &mut Parts,
    held: &mut Held,
) -> Result<(Vec<Owed>, Option<Counting>, Option<Vec<u8>>), Failure> {
    let Judged { edited, removed, paid, model, settings } = judge_declarations(exchange, api, held.content()).await?;
    match (edited, removed) {
        (Some(_), Some(failure)) if !can_edit => {
            let advice = "The request is signed, so Toolgate cannot take that tool out: send it without";
            return Err(failure.reworded(|message| format!("{message} {advice}.")));
        }
        (Some(edited), _) if can_edit => held.replace(&mut head.headers, edited),
        _ => {}
    }
    if head.method != Method::POST || !usage::generates(head.uri.path()) {
        return Ok((paid, None, settings));
    }
    let meter = permit.meter(model.as_deref())?;
    // Mistral always gives its counts, and refuses the field.
    let must_ask = meter.has_budget && api == Api::Chat && exchange.target.host.host.to_string() != "api.mistral.ai";
    let must_ask = must_ask && settings.as_deref().is_none_or(|settings| usage::ask_for_counts(settings).is_some());
    let asking =
        must_ask.then(|| limits::walk(held.content().len(), || usage::ask_for_counts(held.content()))).flatten();
    let is_hidden = asking.is_some();
    match asking {
        Some(edited) if can_edit => held.replace(&mut head.headers, edited),
        Some(_) => {
            return Err(Failure::bad_request(
                "A budget applies to this signed request: set stream_options.include_usage.",
            ));
        }
        None => {}
    }
    Ok((paid, Some(Counting { meter, is_hidden }), settings))
}

pub async fn judge_declarations(exchange: &Exchange, api: Api, content: &[u8]) -> Result<Judged, Failure> {
    let Exchange { proxy, caller, .. } = exchange;
    let restored = JoinedAnswers::of(exchange).restore(api, content);
    let content = restored.as_deref().unwrap_or(content);
    let in_url = usage::model_in_url(exchange.target.path.path(), exchange.target.path.query());
    let mut request = match limits::walk(content.len(), || ModelRequest::read(api, content)) {
        Ok(request) => request.sent_to(exchange.target.path.path()),
        Err(_) if !exchange.could_refuse_model_calls() => return Ok(Judged { model: in_url, ..Judged::default() }),
        Err(why) => return Err(Failure::unreadable(why, "it may declare tools, but is not JSON with one meaning")),
    };
    let (model, settings) = (in_url.or_else(|| request.model()), request.settings());
    let (mut keep, mut removed) = (Vec::new(), None);
    for tool in request.hosted() {
        let call = Call::new(Tool::Hosted(tool.kind.clone()), tool.declaration.clone());
        let judged = proxy.gate.judge(caller, exchange.with_model(), vec![call]).await;
        keep.push(judged.is_ok());
        match judged {
            Ok(permit) => permit.complete(),
            Err(refused) => removed = removed.or(Some(refused.failure)),
        }
    }
    let named = request.continuation().into_iter().chain(request.notices().iter().map(String::as_str));
    let mut owed: Vec<_> = named.flat_map(|id| exchange.agent().owed_to(id)).collect();
    let edited = limits::walk(content.len(), || request.rewrite(&keep, &owed));
    owed.retain(|owed| owed.once);
    Ok(Judged { edited: edited.or(restored), removed, paid: owed, model, settings })
}

/// An API is known by its path, and a client that follows a redirect takes what it finds there for the answer.
pub fn redirects_out_of_sight<B>(exchange: &Exchange, api: Api, response: &Response<B>) -> bool {
    let stays = |location: &HeaderValue| {
        let url = location.to_str().ok().and_then(|location| exchange.target.join(location));
        url.is_some_and(|url| Api::of_path(url.path()) == Some(api))
    };
    response.status().is_redirection()
        && !response.headers().get_all(header::LOCATION).iter().all(stays)
        && exchange.could_refuse_model_calls()
}
