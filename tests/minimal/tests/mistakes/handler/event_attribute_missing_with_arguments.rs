#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer(keyed, filter = always)]
async fn bill(_: &Paid, _: &eventbus::Metadata) {}

fn always(_: &Paid) -> bool {
    true
}

fn main() {}
