//! The fuzzers' way past the rules, to put arbitrary bytes where a record should be.

use bytes::Bytes;

use super::service::Service;
use super::store::Store;
use crate::format::key::Key;
use crate::types::error::Result;

#[doc(hidden)]
impl Store {
    pub fn raw_records(&self) -> Result<Vec<(Vec<u8>, Bytes)>> {
        let mut records = Vec::new();
        self.service()?.dump(&mut |rows| {
            let rows = rows.into_iter().filter(|(key, _)| key.space().is_some());
            records.extend(rows.map(|(key, value)| (key.as_bytes().to_vec(), value)));
            Ok(())
        })?;
        Ok(records)
    }

    pub fn put_raw_record(&self, key: &[u8], value: Vec<u8>) -> Result<()> {
        #[allow(irrefutable_let_patterns, reason = "a build with a client has another kind")]
        let Service::Local(engine) = self.service()? else { panic!("fuzzers use local stores") };
        engine
            .backend()
            .below()
            .unwrap_or(engine.backend())
            .write(vec![(Key::from_bytes(key), Some(value.into()))])
    }
}
