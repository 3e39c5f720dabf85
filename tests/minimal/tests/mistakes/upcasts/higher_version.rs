#[eventbus::event(name = "order.paid.v10")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Old;

#[eventbus::event(name = "order.paid.v2", upcasts = Old)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

impl From<Old> for Paid {
    fn from(_: Old) -> Self {
        Self
    }
}

#[eventbus::consumer]
async fn bill(_: &Paid) {}

fn main() {}
