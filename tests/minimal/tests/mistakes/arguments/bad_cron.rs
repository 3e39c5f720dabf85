#[eventbus::event(name = "report.fell-due.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct ReportDue;

#[eventbus::schedule(cron = "0 25 * * *")]
fn report(_: eventbus::Tick) -> ReportDue {
    ReportDue
}

fn main() {}
