#[eventbus::event(name = "report.fell-due.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct ReportDue;

#[eventbus::schedule(every = "1d", timezone = "Europe/Berlin")]
fn report(_: eventbus::Tick) -> ReportDue {
    ReportDue
}

fn main() {}
