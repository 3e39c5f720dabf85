#[eventbus::event(name = "order.paid.v1")]
pub fn paid() {}

fn main() {}
