#[eventbus::event(name = "order.paid")]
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

fn main() {}
