use rdkafka::Timestamp;
use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};

use super::{Decoder, Encoder, RecordLocation, Unwanted};
use crate::event::envelope::{Envelope, Lineage, TraceContext};
use crate::event::record::{Payload, Record};
use crate::scheduler::interest::{Interest, Subscription};
use crate::scheduler::partition::LogFloor;
use crate::time;

const BINARY: [(&str, &[u8]); 4] =
    [("ce_specversion", b"1.0"), ("ce_id", b"7"), ("ce_source", b"/far"), ("ce_type", b"a.b.v1")];

fn decode_above(
    floor: &LogFloor,
    headers: OwnedHeaders,
    data: Option<&[u8]>,
) -> Result<Record, Unwanted> {
    let (data, sent) = (data.map(Vec::from), Timestamp::CreateTime(5_000));
    let message = OwnedMessage::new(data, None, "a".into(), sent, 0, 41, Some(headers));
    let place = RecordLocation { position: 42, floor, bad_headers: &[] };
    Decoder::new("own".into(), Default::default(), Vec::new()).decode(
        &message,
        place,
        &Interest::new(Subscription::of(&["a.*"], &[]), Default::default()),
    )
}

fn decode(headers: &[(&str, &[u8])], data: Option<&[u8]>) -> Result<Record, Unwanted> {
    let add = |all: OwnedHeaders, &(key, value): &(_, &[u8])| {
        all.insert(Header { key, value: Some(value) })
    };
    decode_above(&LogFloor::default(), headers.iter().fold(OwnedHeaders::new(), add), data)
}

fn decode_error(record: &Record) -> String {
    record.sound_json().expect_err("it is flawed").to_string()
}

fn own_event() -> Record {
    let trace = TraceContext { parent: "00-1-2-01".into(), state: Some("a=b".into()) };
    let mut headers = Lineage::default().headers;
    headers.set("actor".into(), "zoë".into());
    let lineage = Lineage {
        headers,
        tenant: Some("ténant".into()),
        correlation_id: Some("work".into()),
        causation_id: Some("cause".into()),
        trace: Some(trace.into()),
        depth: 3,
    };
    let occurred_at = time::from_micros(-1_234_567);
    let envelope = Envelope {
        id: "id".into(),
        name: "a.b.v1".into(),
        key: Some("🦀".into()),
        occurred_at,
        lineage,
    };
    Record { position: 9, ..Record::unplaced(envelope, Payload::json("{}".into()), time::now()) }
}

fn sent_by(store: &str) -> OwnedHeaders {
    Encoder { source: "/here".into(), store: store.into() }.headers(&own_event())
}

#[test]
fn an_envelope_comes_back_as_it_was_sent() {
    let record = decode_above(&LogFloor::at(8), sent_by("own"), Some(b"{}")).unwrap();
    assert_eq!(record.envelope, own_event().envelope);
    assert_eq!(&*record.origin.unwrap().source, "/here");
}

#[test]
fn a_floor_and_a_depth_count_only_for_events_of_our_own_store() {
    let own = decode_above(&LogFloor::at(9), sent_by("own"), Some(b"{}"));
    assert_eq!(own.unwrap_err(), Unwanted::BelowFloor);
    let foreign = decode_above(&LogFloor::at(9), sent_by("other"), Some(b"{}")).unwrap();
    assert_eq!(foreign.envelope.lineage.depth, 0);
}

#[test]
fn an_event_without_a_readable_time_takes_that_of_its_record() {
    for time in [&[][..], &[("ce_time", &b"yesterday"[..])], &[("ce_time", b"2026-01-31T12:00:00")]]
    {
        let record = decode(&[&BINARY[..], time].concat(), Some(b"1")).unwrap();
        assert_eq!(record.envelope.occurred_at, time::from_micros(5_000_000));
        assert_eq!((record.envelope.correlation_id(), &*record.sound_json().unwrap()), ("7", "1"));
    }
}

#[test]
fn structured_mode_is_read_with_or_without_its_content_type() {
    let event = br#"{"specversion":"1.0","id":"7","source":"/far","type":"a.b.v1","subject":null,
        "time":"1970-01-01T02:00:01+02:00","tenantid":12,"data_base64":"eyJuIjogMX0="}"#;
    for headers in
        [&[("Content-Type", &b"application/cloudevents+json; charset=UTF-8"[..])][..], &[]]
    {
        let record = decode(headers, Some(event)).unwrap();
        assert_eq!(record.envelope.occurred_at, time::from_micros(1_000_000));
        assert_eq!(record.envelope.tenant(), Some("12"));
        assert_eq!(record.sound_json().unwrap(), r#"{"n": 1}"#);
    }
}

#[test]
fn what_names_no_event_type_is_no_cloud_event() {
    assert_eq!(decode(&[], None).unwrap_err(), Unwanted::Tombstone);
    for data in [Some(&b"\xff"[..]), Some(b"[]"), Some(br#"{"type":"a.b.v1"}"#)] {
        assert_eq!(decode(&[], data).unwrap_err(), Unwanted::NoCloudEvent);
    }
}

#[test]
fn a_wanted_event_that_is_malformed_says_what_is_wrong_and_can_be_stored() {
    for (header, data, expected) in [
        (("ce_id", &b""[..]), &b"{}"[..], "it has no `id`"),
        (("ce_specversion", b"0.3"), b"{}", "`specversion` is not 1.x"),
        (("ce_tenantid", b"a\0b"), b"{}", "`tenantid` is not UTF-8, or holds NUL"),
        (("content-type", b"application/avro"), b"{}", "application/avro"),
        (("content-type", b"application/json"), b"\0\xff", "`data` is not UTF-8"),
        (("other", b""), b"{", "its data is not JSON"),
    ] {
        let record = decode(&[&BINARY[..], &[header]].concat(), Some(data)).unwrap();
        assert!(decode_error(&record).contains(expected), "{}", decode_error(&record));
        let mut texts = record.envelope.texts();
        assert!(!record.json().unwrap().contains('\0') && texts.all(|(_, it)| !it.contains('\0')));
    }
}
