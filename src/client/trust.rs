//! The authorities that a client trusts, and what to tell a user whose server has none of them.

use std::error::Error as StdError;
use std::io;
use std::path::Path;

use rustls::pki_types::TrustAnchor;
use rustls::{CertificateError, RootCertStore};

use crate::types::error::{Error, Result};
use crate::wire::read_certificates;

/// Those of a file and those of the system. Either is enough.
pub(super) fn authorities(file: Option<&Path>) -> Result<Vec<TrustAnchor<'static>>> {
    let mut trusted = RootCertStore::empty();
    if let Some(path) = file {
        let unusable = |reason| Error::invalid(format!("LONGLOG_TLS_CA: {reason}"));
        let certificates = read_certificates(path).map_err(|error| unusable(error.to_string()))?;
        trusted.add_parsable_certificates(certificates);
        if trusted.is_empty() {
            return Err(unusable(format!("no certificate in {path:?} is well formed")));
        }
    }
    trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if trusted.is_empty() {
        return Err(Error::invalid(
            "this machine has no certificate authorities; install them (ca-certificates), \
             or name a PEM file with the server's in LONGLOG_TLS_CA",
        ));
    }
    Ok(trusted.roots)
}

/// What would mend it, if this is the refusal of a server's certificate.
pub(super) fn advice(error: &(dyn StdError + 'static)) -> Option<&'static str> {
    let rustls::Error::InvalidCertificate(fault) =
        error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()?
    else {
        return None;
    };
    match fault {
        // The others are what an authority of the same name but with another key gives.
        CertificateError::UnknownIssuer
        | CertificateError::BadSignature
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => Some(
            "no authority that is trusted here signed it; name a PEM file with the one that did \
             in LONGLOG_TLS_CA",
        ),
        CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity") => {
            Some("a self-signed certificate must say CA:FALSE, and be named in LONGLOG_TLS_CA")
        }
        _ => None,
    }
}
