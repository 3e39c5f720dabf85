//! A saga that follows each transfer from its debit, with a deadline that races its credit.

use std::time::Duration;

use eventbus::{Saga, event, saga};
use eventbus_tests::bank::{Outcome, Serial};
use serde::{Deserialize, Serialize};

use crate::worker::{PayeeCredited, PayerDebited};

#[event(name = "transfer.concluded.v1", key = serial)]
#[derive(Serialize, Deserialize)]
pub struct TransferConcluded {
    pub serial: Serial,
    pub outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
struct Transfer {
    serial: Serial,
}

#[saga(id = "transfer", workers = 2, attempts = 100, retry_delay = "5ms")]
impl Transfer {
    #[start(key = serial)]
    fn debited(debit: &PayerDebited, saga: &mut Saga) -> Self {
        saga.set_timer("deadline", Duration::from_millis(debit.cents.unsigned_abs() % 2_000));
        Self { serial: debit.serial }
    }

    #[on(key = serial)]
    fn credited(&mut self, _: &PayeeCredited, saga: &mut Saga) {
        saga.publish(self.concluded(Outcome::Confirmed));
        saga.complete();
    }

    #[timer]
    fn deadline(&mut self, saga: &mut Saga) {
        saga.publish(self.concluded(Outcome::Compensated));
        saga.complete();
    }

    #[late(key = serial)]
    fn credited_late(&self, _: &PayeeCredited, saga: &mut Saga) {
        saga.publish(self.concluded(Outcome::CreditedLate));
    }

    fn concluded(&self, outcome: Outcome) -> TransferConcluded {
        TransferConcluded { serial: self.serial, outcome }
    }
}
