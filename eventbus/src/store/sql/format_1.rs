//! Reading a store of format 1, which the deploy check must do before the deploy migrates it.

use super::codec::EVENT_COLUMNS;
use super::{SqlStore, migrate};
use crate::error::Result;
use crate::store::Store as _;

const OVERRIDES: [(&str, Option<&str>); 6] = [
    ("statements/list_consumers", Some(include_str!("statements/format_1/list_consumers.sql"))),
    ("statements/list_members", Some(include_str!("statements/format_1/list_members.sql"))),
    ("statements/list_lanes", Some(include_str!("statements/format_1/list_lanes.sql"))),
    ("statements/list_unreadable", None),
    ("statements/list_published", None),
    ("statements/list_unforwarded", None),
];

impl SqlStore {
    /// In place of `prepare`, for a store whose consumers and events will only be read.
    pub async fn prepare_to_read(&mut self) -> Result<()> {
        if migrate::stored_format(self).await? != 1 {
            return self.prepare(false).await;
        }
        let event = EVENT_COLUMNS.map(|it| if it == "headers" { "null as headers" } else { it });
        self.dialect.terms.push(("event", event.join(", ")));
        self.dialect.overrides.extend(OVERRIDES);
        Ok(())
    }
}
