#[eventbus::event(name = "report.fell-due.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct ReportDue;

#[eventbus::schedule(timezone = "UTC")]
fn report(_: eventbus::Tick) -> ReportDue {
    ReportDue
}

fn main() {}
