//! The CA of the test origins, and both ends of a TLS connection.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use std::sync::{Arc, LazyLock};
use tokio_rustls::{TlsAcceptor, TlsConnector};

static ORIGIN_CA: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Test origins");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

pub fn origin_ca_pem() -> String {
    ORIGIN_CA.pem()
}

pub fn acceptor(protocols: &[&str]) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
    let leaf = params.signed_by(&key, &ORIGIN_CA).unwrap();
    let builder = ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let mut config = builder.unwrap().with_no_client_auth().with_single_cert(vec![leaf.into()], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
    Arc::new(config).into()
}

pub fn connector(roots_pem: &str, protocol: &str) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(roots_pem.as_bytes()).map(Result::unwrap));
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config).into()
}
