//! Tells the operator's webhook of each call that waits, by Standard Webhooks. The call waits whether or not this works.

use crate::config::LiveConfig;
use crate::{egress::Egress, gate::Announcement};
use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use serde_json::Value;
use std::{net::SocketAddr, time::Duration};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: usize = 64;
/// In seconds, before each try. Together they stay within the time that a call waits by default.
const PAUSES: [u64; 5] = [0, 1, 4, 15, 60];

pub async fn announce_approvals(
    mut waiting: mpsc::Receiver<Announcement>,
    egress: &Egress,
    config: &LiveConfig,
    console: SocketAddr,
) {
    let announce = async |Announcement { id, json }| {
        let (mut cause, content) = (String::new(), with_text(json, console).to_string());
        for pause in PAUSES {
            sleep(Duration::from_secs(pause)).await;
            match timeout(DEADLINE, post(egress, config, &id, &content)).await.map_err(Into::into).flatten() {
                Ok(status) if status.is_success() => return,
                Ok(status) => {
                    return log::warn!("approval {id} was not announced to the webhook: it answered {status}");
                }
                Err(error) => cause = error.to_string(),
            }
            log::warn!("approval {id} was not announced to the webhook: {cause}");
        }
        log::error!("approval {id} is given up on after {} tries: {cause}", PAUSES.len());
    };
    stream::poll_fn(|cx| waiting.poll_recv(cx)).for_each_concurrent(MAX_IN_FLIGHT, announce).await;
}

/// Slack, Mattermost and Google Chat show `text`. An agent chose the tool's name, so that keeps only plain letters.
fn with_text(mut json: Value, console: SocketAddr) -> Value {
    let plain = |key: &str| {
        let letters = json[key].as_str().unwrap_or_default().chars().take(200);
        letters.map(|it| if it.is_ascii_alphanumeric() || "-_.:".contains(it) { it } else { '?' }).collect::<String>()
    };
    let [id, org, agent, tool, rule] = ["id", "org", "agent", "tool", "rule"].map(plain);
    let url = format!("http://{console}/#/approvals?org={org}&id={id}");
    let command = format!("toolgatectl --org {org} approval approve {id}");
    json["text"] =
        format!("Agent `{agent}` waits to call `{tool}`, under the rule `{rule}`. Answer at {url} or with `{command}`")
            .into();
    json["url"] = url.into();
    json
}

/// An error is worth another try.
async fn post(egress: &Egress, config: &LiveConfig, id: &str, content: &str) -> Result<StatusCode> {
    let config = config.get();
    let Some(url) = &config.approvals.webhook else { return Ok(StatusCode::OK) };
    let (mut headers, now) = (HeaderMap::new(), jiff::Timestamp::now().as_second());
    headers.insert(header::CONTENT_TYPE, "application/json".parse()?);
    headers.insert("webhook-id", id.parse()?);
    headers.insert("webhook-timestamp", now.into());
    if let Some(secret) = &config.approvals.webhook_secret_file {
        headers.insert("webhook-signature", secret.sign(&format!("{id}.{now}.{content}")).parse()?);
    }
    let status = egress.routes().post_for_operator(url, headers, content.into()).await?;
    if status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
        bail!("it answered {status}");
    }
    Ok(status)
}
