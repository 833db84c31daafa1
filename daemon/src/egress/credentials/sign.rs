//! Signs a request anew with the real AWS key, for the region, the service and the headers that its client signed.

use crate::error::{Failure, Fault};
use crate::gate::Permit;
use crate::http::{body, body::Body, headers};
use crate::limits;
use crate::state::{HeldSecret, SecretValue};
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http::{HeaderMap, Request, header};
use http_body_util::BodyExt;
use std::time::SystemTime;

const PAYLOAD_HASH: &str = "x-amz-content-sha256";
/// The signer sets these.
const REPLACED: [&str; 4] = ["authorization", "x-amz-date", "x-amz-security-token", PAYLOAD_HASH];

pub fn is_aws(headers: &HeaderMap) -> bool {
    headers::lists(headers, header::AUTHORIZATION, "AWS4-")
}

pub async fn anew(permit: &Permit, secret: &HeldSecret, request: &mut Request<Body>) -> Result<(), Failure> {
    let cannot =
        |why: &str| Failure::bad_request(format!("Toolgate cannot sign this request with '{}': {why}.", secret.name));
    let Ok(SecretValue::Aws(key)) = &secret.value else { return Ok(()) };
    let original = headers::text(request.headers(), header::AUTHORIZATION).unwrap_or_default().to_owned();
    let field = |name: &str| original.split([' ', ',']).find_map(|part| part.strip_prefix(name)).unwrap_or_default();
    let ([_, _, region, service, "aws4_request"], true) =
        (&field("Credential=").split('/').collect::<Vec<_>>()[..], original.starts_with("AWS4-HMAC-SHA256 "))
    else {
        return Err(cannot("it is not signed with AWS4-HMAC-SHA256"));
    };
    let stated_hash = headers::text(request.headers(), PAYLOAD_HASH).map(String::from);
    if stated_hash.as_ref().is_some_and(|hash| hash.starts_with("STREAMING-AWS4")) {
        return Err(cannot("each of its chunks is signed too. Turn the client's chunked signing off"));
    }
    let content = if stated_hash.is_none() { take_whole(permit, request.body_mut()).await? } else { Bytes::new() };

    let mut settings = SigningSettings::default();
    if service.starts_with("s3") {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let signed: Vec<_> = field("SignedHeaders=").split(';').collect();
    if signed.contains(&PAYLOAD_HASH) || stated_hash.is_some() {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    REPLACED.into_iter().for_each(|name| _ = request.headers_mut().remove(name));
    let identity = Credentials::new(&key.id, &key.secret, key.session_token.clone(), None, "toolgate").into();
    let params = SigningParams::builder().identity(&identity).region(region).name(service).time(SystemTime::now());
    let params = params.settings(settings).build().map_err(|_| cannot("its scope is not whole"))?.into();
    let covered = request.headers().iter().filter(|(name, _)| signed.contains(&name.as_str()));
    let covered = covered.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let payload = stated_hash.map_or(SignableBody::Bytes(&content), SignableBody::Precomputed);
    let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), covered, payload);
    let output = limits::scan(content.len(), || sign(signable?, &params));
    output.map_err(|_| cannot("its URL or a header is not valid"))?.into_parts().0.apply_to_request_http1x(request);
    Ok(())
}

/// Its digest goes into the head, so all of it must have come before any of it leaves.
async fn take_whole(permit: &Permit, body: &mut Body) -> Result<Bytes, Failure> {
    let (mut content, mut held) = (Vec::new(), permit.caller().share.reserve());
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        held.grow(data.len()).map_err(|_| {
            Failure::past_limit(Fault::TooLarge, "A body that is signed anew must fit in memory", "limits.memory")
        })?;
        content.extend_from_slice(&data);
    }
    let content = held.cover(content);
    *body = body::full(content.clone());
    Ok(content)
}
