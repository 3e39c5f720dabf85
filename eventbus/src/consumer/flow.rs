//! Limits on a consumer's work over all nodes, and what else holds it back by design.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::envelope::Envelope;

/// Tenants are told apart by so many characters, which an index can hold.
const TENANT_CHARACTERS: usize = 200;

pub(crate) const RATE_FORM: &str = "a rate is a number from 1 to 1000000000, a slash, and `s`, `m`, `h` \
                                    or `d`, as in \"10/s\" or \"500/15m\"";

/// The time between two starts at this rate. It is `const`, so that `#[consumer]` can check its text.
pub const fn interval_of(rate: &str) -> Option<Duration> {
    const fn number(mut text: &[u8]) -> (u64, &[u8]) {
        let mut value: u64 = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = text {
            (value, text) = (value.saturating_mul(10).saturating_add((*digit - b'0') as u64), rest);
        }
        (value, text.trim_ascii())
    }
    let (starts @ 1..=1_000_000_000, [b'/', period @ ..]) = number(rate.as_bytes().trim_ascii())
    else {
        return None;
    };
    let (units, unit) = match period.trim_ascii() {
        counted @ [b'0'..=b'9', ..] => number(counted),
        unit => (1, unit),
    };
    let seconds = match unit {
        b"s" | b"sec" | b"second" => 1,
        b"m" | b"min" | b"minute" => 60,
        b"h" | b"hour" => 60 * 60,
        b"d" | b"day" => 24 * 60 * 60,
        _ => return None,
    };
    match units {
        1..=100_000 => {
            Some(Duration::from_nanos((units * seconds * 1_000_000_000).div_ceil(starts)))
        }
        _ => None,
    }
}

/// The name that limits know an event's tenant by. Events without one share the empty name.
pub(crate) fn tenant_of(envelope: &Envelope) -> &str {
    tenant_name(envelope.tenant().unwrap_or_default())
}

pub(crate) fn tenant_name(tenant: &str) -> &str {
    if tenant.len() <= TENANT_CHARACTERS {
        return tenant;
    }
    tenant.char_indices().nth(TENANT_CHARACTERS).map_or(tenant, |(end, _)| &tenant[..end])
}

/// What a consumer's code asks for. As JSON, it is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FlowLimits {
    pub rate: Option<String>,
    pub rate_per_tenant: Option<String>,
    pub rate_group: Option<String>,
    pub concurrency: Option<u32>,
    pub concurrency_per_tenant: Option<u32>,
    pub fair: bool,
}

impl FlowLimits {
    pub fn tells_tenants_apart(&self) -> bool {
        self.fair || self.rate_per_tenant.is_some() || self.concurrency_per_tenant.is_some()
    }
}

/// What a store keeps of a consumer's flow. As JSON, it is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Flow {
    /// Those of the release that joined last.
    pub declared: FlowLimits,
    /// An operator's, which come before those.
    pub rate: Option<String>,
    pub rate_per_tenant: Option<String>,
    pub paused_tenants: BTreeSet<String>,
    pub outage: Option<Outage>,
    /// `Some` once any release has had a `key` function, and true while the last to join has one.
    pub own_key: Option<bool>,
    /// It is a saga, which it then always has been.
    pub is_saga: bool,
    /// When events were last erased, in microseconds since 1970. It always rises.
    pub erased_at: i64,
}

impl Flow {
    /// The limits of a release, as operators have changed them.
    pub fn applied_to(&self, declared: &FlowLimits) -> FlowLimits {
        FlowLimits {
            rate: self.rate.clone().or_else(|| declared.rate.clone()),
            rate_per_tenant: self
                .rate_per_tenant
                .clone()
                .or_else(|| declared.rate_per_tenant.clone()),
            ..declared.clone()
        }
    }
}

/// What the handler depends on is down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub since_micros: i64,
    pub last_error: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_read_as_people_type_it() {
        let millis = ["10/s", " 100 / m ", "500/15m", "2/hour", "1/d"]
            .map(|it| interval_of(it).unwrap().as_millis());
        assert_eq!(millis, [100, 600, 1800, 1_800_000, 86_400_000]);
        for wrong in [
            "",
            "10",
            "0/s",
            "/s",
            "1.5/s",
            "-1/s",
            "10/",
            "10/0s",
            "10/ms",
            "1/999999999999999999999d",
        ] {
            assert_eq!(interval_of(wrong), None, "{wrong}");
        }
    }
}
