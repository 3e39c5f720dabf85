//! Reading a page of the log as one JSON value.
//!
//! sqlx copies each column under SQLite's global lock, and wakes another thread for each row.
//! That costs more than packing and unpacking the page does.

use std::sync::Arc;

use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::store::READ_BYTES;
use crate::store::sql::{SqlStore, packed, query};

pub(super) async fn read(
    store: &SqlStore,
    after: Position,
    mut through: Position,
) -> Result<Vec<Arc<Record>>> {
    loop {
        let page = query!("statements/read_log").bind(after).bind(through).bind(READ_BYTES);
        let Some(page) = store.read_rows(page).await?.pop() else {
            through = after.midpoint(through);
            continue;
        };
        return packed::unpack(page.value()?);
    }
}
