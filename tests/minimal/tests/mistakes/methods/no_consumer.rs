#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

struct Billing;

#[eventbus::consumers]
impl Billing {
    async fn bill(&self, _: &Paid) {}
}

fn main() {}
