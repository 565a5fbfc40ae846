//! The files that TLS is set up from, at either end.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::types::error::{Error, Result};

/// The text of a PEM file, without the byte order mark that would hide its first section.
pub(crate) fn read_pem(path: &Path) -> Result<String> {
    let mut pem = String::new();
    std::fs::File::open(path)
        .and_then(|file| DecodeReaderBytesBuilder::new().build(file).read_to_string(&mut pem))
        .map_err(|error| Error::invalid(format!("cannot read {path:?} as PEM: {error}")))?;
    if !pem.contains("-----BEGIN ") {
        return Err(Error::invalid(format!("{path:?} is not a PEM file: it has no BEGIN line")));
    }
    Ok(pem)
}

/// The certificates of a PEM file, of which there is at least one.
pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect::<Result<Vec<_>, _>>()
    {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(Error::invalid(format!("{path:?} holds no certificate"))),
        Err(_) => Err(Error::invalid(format!("{path:?} has a damaged or unfinished PEM section"))),
    }
}
