//! Everything that is wrong, worst first.

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, problems};
use crate::dashboard::visit::{Answer, Visit};
use crate::dashboard::words::counted;

pub async fn page(visit: Visit) -> Answer {
    let all = visit.status().await?.problems;
    let body = if all.is_empty() {
        empty("All is well", "Whatever needs an operator appears here.")
    } else {
        problems(&visit, all.iter())
    };
    let title = counted(all.len() as u64, "problem");
    Ok(Page::new(Section::Overview, &title).live().render(&visit, body))
}
