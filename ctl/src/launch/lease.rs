//! A token that lasts as long as this process holds it, however the process ends.

use super::env::tokens_route;
use crate::{
    client::{Client, Context, Refused, Route},
    terminal::output,
};
use anyhow::Result;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use std::time::Duration;
use tokio::task::JoinHandle;
use toolgate_api::{AgentToken, NewAgentToken};

const RETRY: Duration = Duration::from_millis(500);
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Lease {
    pub token: AgentToken,
    client: Client,
    route: Route,
    holder: JoinHandle<()>,
}

impl Lease {
    pub async fn take(cx: &Context, agent: &str, new: NewAgentToken) -> Result<Self> {
        let (client, tokens) = (cx.client.clone(), tokens_route(cx, agent));
        let token: AgentToken = client.post(&tokens, &NewAgentToken { lease: true, ..new }).await?;
        let route = tokens.join(&token.token_id);
        let held = hold(&client, &route).await?;
        let holder = tokio::spawn(keep_holding(client.clone(), route.clone(), held));
        Ok(Self { token, client, route, holder })
    }

    /// Leaving would end the token too, but a moment after the caller has seen this process exit.
    pub async fn end(self) {
        self.holder.abort();
        let _ = tokio::time::timeout(FAREWELL, self.client.delete(&self.route)).await;
    }
}

async fn hold(client: &Client, token: &Route) -> Result<Incoming> {
    Ok(client.send(Method::POST, &token.join_fixed("hold"), HeaderMap::new(), &()).await?.into_body())
}

/// Takes hold again after each restart of the daemon.
async fn keep_holding(client: Client, token: Route, mut held: Incoming) {
    loop {
        while let Some(Ok(_)) = held.frame().await {}
        held = loop {
            tokio::time::sleep(RETRY).await;
            match hold(&client, &token).await {
                Ok(held) => break held,
                Err(error) if error.downcast_ref::<Refused>().is_some_and(|it| it.status == StatusCode::NOT_FOUND) => {
                    return output::note(
                        "warning: this command's Toolgate token has ended. Run it again for a new one.",
                    );
                }
                Err(_) => {}
            }
        };
    }
}
