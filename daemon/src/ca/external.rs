//! Reads the operator's CA, and refuses at the start what clients would refuse later.

use super::{certificate, signer::Signer};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rcgen::KeyPair;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::{fs, path::Path};

pub fn load(cert_file: &Path, key_file: &Path, now: Timestamp) -> Result<Signer> {
    let key = read_key(key_file).with_context(|| format!("ca.key_file: {}", key_file.display()))?;
    read_signer(cert_file, key, now).with_context(|| format!("ca.cert_file: {}", cert_file.display()))
}

fn read_key(file: &Path) -> Result<KeyPair> {
    let der = PrivateKeyDer::from_pem_slice(read_pem(file)?.as_bytes()).ok();
    let der = der.context("it holds no unencrypted PEM key; `openssl pkey -in FILE` writes one")?;
    KeyPair::try_from(&der).context("the key must be ECDSA, Ed25519, or RSA of at least 2048 bits")
}

fn read_signer(file: &Path, key: KeyPair, now: Timestamp) -> Result<Signer> {
    let mut chain = CertificateDer::pem_slice_iter(read_pem(file)?.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!chain.is_empty(), "it holds no PEM certificate");
    let holds_key = |der: &CertificateDer<'_>| {
        certificate::parse(der).is_ok_and(|parsed| parsed.public_key().subject_public_key.data == key.public_key_raw())
    };
    // Some tools write the root first.
    if chain.last().is_some_and(holds_key) {
        chain.reverse();
    }
    let own = chain.first().filter(|der| holds_key(der));
    let own = certificate::parse(own.context("its first certificate must be the one for ca.key_file")?)?;
    ensure!(own.is_ca(), "it is not a CA's certificate: that needs basicConstraints CA:TRUE");
    let may_sign = own.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign());
    ensure!(may_sign, "it may not sign certificates: that needs keyUsage keyCertSign");
    if !chain.iter().any(certificate::is_root) {
        log::warn!("ca.cert_file has no root certificate. Append it, unless it is among the system's roots");
    }

    let signer = Signer::new(chain, key)?;
    let (from, to) = (signer.info.not_before, signer.info.not_after);
    ensure!((from..to).contains(&now), "it is valid only from {from} to {to}");
    Ok(signer)
}

fn read_pem(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).context("cannot read it as PEM text")?;
    Ok(text.replace('\u{feff}', ""))
}
