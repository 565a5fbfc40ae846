//! Reading another program's tables, for an import.

use super::address::{Address, Target};
use super::failure::refusal;
use super::pool::Pool;
use super::sql;
use super::transaction::Transaction;
use crate::types::error::Result;
use crate::types::options::Options;

/// Runs a statement whose columns are all text.
pub(crate) type Query<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<Vec<Option<String>>>>;

/// Lends one snapshot of a database to `read`. A standby will do, and nothing is written.
pub(crate) fn read_foreign<T>(
    url: &str,
    options: &Options,
    read: impl FnOnce(Query) -> Result<T>,
) -> Result<T> {
    let mut address = Address::parse(url, options)?;
    address.target.get_or_insert(Target::Any);
    address.allows_fsync_off = true;
    let pool = Pool::new(address)?;
    let mut transaction = Transaction::new(pool.lend()?, sql::BEGIN_FOREIGN);
    read(&mut |text| {
        let rows = transaction.query((text, &[])).map_err(refusal)?;
        let texts = |row: &tokio_postgres::Row| (0..row.len()).map(|at| row.try_get(at)).collect();
        rows.iter().map(texts).collect::<Result<_, _>>().map_err(refusal)
    })
}
