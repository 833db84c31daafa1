//! The roots that upstream certificates are verified against.

use anyhow::{Context, Result, ensure};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::path::PathBuf;

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        log::warn!("cannot read some of the system's root certificates: {error}");
    }
    found.certs
}

pub fn root_store(
    system: impl IntoIterator<Item = CertificateDer<'static>>,
    extra_files: &[PathBuf],
) -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(system);
    for file in extra_files {
        add_file(&mut store, file).with_context(|| format!("egress.extra_ca_files: {}", file.display()))?;
    }
    ensure!(!store.is_empty(), "no root certificate was found: install ca-certificates, or set egress.extra_ca_files");
    Ok(store)
}

fn add_file(store: &mut RootCertStore, file: &PathBuf) -> Result<()> {
    let before = store.len();
    for certificate in CertificateDer::pem_file_iter(file)? {
        store.add(certificate?)?;
    }
    ensure!(store.len() > before, "it holds no PEM certificate");
    Ok(())
}
