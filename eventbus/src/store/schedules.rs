//! What schedules ask of an engine. To it, their state is only text.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;

use crate::error::Result;
use crate::event::record::Publication;

#[async_trait]
pub(crate) trait ScheduleStore {
    /// The store's time, and the states by ID.
    async fn schedules(&self) -> Result<(SystemTime, BTreeMap<String, String>)>;

    /// If the state is still `old`, replaces it and publishes the event, both or neither, and says
    /// so. `None` is the state of a schedule that is not stored.
    async fn swap_schedule(
        &self,
        id: &str,
        old: Option<&str>,
        new: Option<&str>,
        event: Option<Publication>,
    ) -> Result<bool>;
}
