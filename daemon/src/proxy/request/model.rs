//! A request to a model: the tools that its vendor would run, and the outputs that a stored turn is owed.

use super::body::Held;
use crate::error::Failure;
use crate::gate::{Call, Tool};
use crate::limits;
use crate::proxy::exchange::Exchange;
use crate::proxy::response::{joined::JoinedAnswers, owed::OwedOutputs};
use http::{HeaderValue, Response, header, request::Parts};
use toolgate_wire::model::{Api, Owed, request::ModelRequest};

#[derive(Default)]
pub struct Judged {
    /// The request as it may leave, if that differs.
    pub edited: Option<Vec<u8>>,
    /// The first refusal of a hosted tool.
    removed: Option<Failure>,
    /// The outputs in it that are due no longer once the vendor has accepted it.
    pub paid: Vec<Owed>,
}

/// Returns [`Judged::paid`].
pub async fn judge_request(
    exchange: &Exchange,
    api: Api,
    can_edit: bool,
    head: &mut Parts,
    held: &mut Held,
) -> Result<Vec<Owed>, Failure> {
    let Judged { edited, removed, paid } = judge_declarations(exchange, api, held.content()).await?;
    match (edited, removed) {
        (Some(_), Some(failure)) if !can_edit => {
            let advice = "The request is signed, so Toolgate cannot take that tool out: send it without";
            return Err(failure.reworded(|message| format!("{message} {advice}.")));
        }
        (Some(edited), _) if can_edit => held.replace(&mut head.headers, edited),
        _ => {}
    }
    Ok(paid)
}

pub async fn judge_declarations(exchange: &Exchange, api: Api, content: &[u8]) -> Result<Judged, Failure> {
    let Exchange { proxy, caller, .. } = exchange;
    let restored = JoinedAnswers::of(exchange).restore(api, content);
    let content = restored.as_deref().unwrap_or(content);
    let request = match limits::scan(content.len(), || ModelRequest::read(api, content)) {
        Ok(request) => request.sent_to(exchange.target.path.path()),
        Err(_) if !exchange.could_refuse_model_calls() => return Ok(Judged::default()),
        Err(why) => return Err(Failure::unreadable(why, "it may declare tools, but is not JSON with one meaning")),
    };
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
    let mut owed: Vec<_> = named.flat_map(|id| OwedOutputs::of(exchange).due(id)).collect();
    let edited = limits::scan(content.len(), || request.rewrite(&keep, &owed));
    owed.retain(|owed| owed.once);
    Ok(Judged { edited: edited.or(restored), removed, paid: owed })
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
