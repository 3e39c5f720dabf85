//! Reading a page of the log as one row.
//!
//! sqlx copies each column under SQLite's global lock, and wakes another thread for each row.
//! That costs more than packing and unpacking the page does.

use std::sync::Arc;

use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::store::READ_BYTES;
use crate::store::row::only_row;
use crate::store::sql::{SqlStore, packed, query};

/// JSON never holds it unescaped, so payloads can be joined by it with no escaping of their own.
const SEPARATOR: char = '\u{1e}';

pub(super) async fn read(
    store: &SqlStore,
    after: Position,
    mut through: Position,
) -> Result<Vec<Arc<Record>>> {
    loop {
        let page = query!("statements/read_log").bind(after).bind(through).bind(READ_BYTES);
        let page = only_row(store.read_rows(page).await?)?;
        match page.get::<Option<&str>>("payloads")? {
            Some(payloads) => {
                return packed::unpack_with(page.get("envelopes")?, payloads.split(SEPARATOR));
            }
            None if through - after <= 1 => return Ok(Vec::new()),
            None => through = after.midpoint(through),
        }
    }
}
