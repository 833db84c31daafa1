//! Which upstream certificates are trusted.

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls::{crypto::aws_lc_rs, server::ParsedCertificate};
use std::{path::PathBuf, sync::Arc};
use x509_parser::prelude::{FromDer, X509Certificate};

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        log::warn!("cannot read some of the system's root certificates: {error}");
    }
    found.certs
}

/// A certificate that leads to a root, or that is itself in `extra_ca_files`. `openssl req -x509` marks what it makes
/// as a CA, and webpki takes no CA for a server.
#[derive(Debug)]
pub struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
}

impl Verifier {
    pub fn new(system: impl IntoIterator<Item = CertificateDer<'static>>, extra_files: &[PathBuf]) -> Result<Self> {
        let (mut roots, mut listed) = (RootCertStore::empty(), Vec::new());
        roots.add_parsable_certificates(system);
        for file in extra_files {
            let added = add_file(&mut roots, file);
            listed.extend(added.with_context(|| format!("egress.extra_ca_files: {}", file.display()))?);
        }
        let advice = "install ca-certificates, or set egress.extra_ca_files";
        ensure!(!roots.is_empty(), "no root certificate was found: {advice}");
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        Ok(Self { chains: chains.build()?, listed })
    }
}

fn add_file(roots: &mut RootCertStore, file: &PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    certificates.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
    Ok(certificates)
}

/// All that is asked of a server's certificate, but for an issuer. The handshake still proves that it has the key.
fn check_listed(der: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), Error> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let (now, validity) = (now.as_secs().cast_signed(), certificate.validity());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    if !certificate.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.server_auth)) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    // Unless told otherwise, `openssl req` writes only a common name, and OpenSSL's clients go by that.
    let mut common_names = certificate.subject().iter_common_name().filter_map(|common| common.as_str().ok());
    if matches!(certificate.subject_alternative_name(), Ok(None))
        && common_names.any(|common| common.eq_ignore_ascii_case(&name.to_str()))
    {
        return Ok(());
    }
    verify_server_name(&ParsedCertificate::try_from(der)?, name)
}

fn is_self_issued(der: &CertificateDer<'_>) -> bool {
    X509Certificate::from_der(der).is_ok_and(|(_, certificate)| certificate.subject() == certificate.issuer())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.listed.iter().any(|listed| listed[..] == own[..]) {
            return check_listed(own, name, now).map(|()| ServerCertVerified::assertion());
        }
        self.chains.verify_server_cert(own, intermediates, name, ocsp, now).map_err(|error| match error {
            // What the operator can mend is that it is not listed.
            Error::InvalidCertificate(CertificateError::Other(_)) if is_self_issued(own) => {
                CertificateError::UnknownIssuer.into()
            }
            error => error,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
