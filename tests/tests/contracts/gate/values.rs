//! Changes to the type of a value.

use super::table::cases;

cases! {
    a_retyped_field_breaks: Breaking at "a",
    "old.retyped.v1" { pub struct E { a: u8 } }
    "new.retyped.v1" { pub struct E { a: String } }
    stored [{"a": 1}] published [];

    a_narrowed_integer_breaks: Breaking at "a",
    "old.narrowed.v1" { pub struct E { a: i64 } }
    "new.narrowed.v1" { pub struct E { a: i32 } }
    stored [{"a": 2147483648u32}] published [];

    losing_the_sign_breaks: Breaking at "a",
    "old.unsigned.v1" { pub struct E { a: i8 } }
    "new.unsigned.v1" { pub struct E { a: u64 } }
    stored [{"a": -1}] published [];

    gaining_a_sign_at_the_same_width_breaks: Breaking at "a",
    "old.signed.v1" { pub struct E { a: u64 } }
    "new.signed.v1" { pub struct E { a: i64 } }
    stored [{"a": 18446744073709551615u64}] published [];

    excluding_zero_breaks: Breaking at "a",
    "old.non-zero.v1" { pub struct E { a: u32 } }
    "new.non-zero.v1" { pub struct E { a: NonZeroU32 } }
    stored [{"a": 0}] published [];

    a_widened_integer_is_unsafe: UnsafeForOldConsumers at "a",
    "old.widened.v1" { pub struct E { a: u32 } }
    "new.widened.v1" { pub struct E { a: i64 } }
    stored [{"a": 4294967295u32}] published [{"a": -1}];

    a_narrowed_float_breaks: Breaking at "a",
    "old.single.v1" { pub struct E { a: f64 } }
    "new.single.v1" { pub struct E { a: f32 } }
    stored [{"a": 0.123456789012}] published [];

    a_widened_float_is_unsafe: UnsafeForOldConsumers at "a",
    "old.double.v1" { pub struct E { a: f32 } }
    "new.double.v1" { pub struct E { a: f64 } }
    stored [{"a": 0.5}] published [{"a": 0.123456789012}];

    an_integer_that_becomes_a_float_breaks: Breaking at "a",
    "old.floats.v1" { pub struct E { a: i64 } }
    "new.floats.v1" { pub struct E { a: f64 } }
    stored [{"a": 9007199254740993i64}] published [];

    becoming_an_option_is_unsafe: UnsafeForOldConsumers at "a",
    "old.nullable.v1" { pub struct E { a: u8 } }
    "new.nullable.v1" { pub struct E { a: Option<u8> } }
    stored [{"a": 1}] published [{"a": null}];

    ceasing_to_be_an_option_breaks: Breaking at "a",
    "old.not-null.v1" { pub struct E { a: Option<u8> } }
    "new.not-null.v1" { pub struct E { a: u8 } }
    stored [{"a": null}] published [];

    a_string_that_gains_a_format_breaks: Breaking at "a",
    "old.format.v1" { pub struct E { a: String } }
    "new.format.v1" { pub struct E { a: IpAddr } }
    stored [{"a": "x"}] published [];

    a_string_that_loses_its_format_is_unsafe: UnsafeForOldConsumers at "a",
    "old.free-text.v1" { pub struct E { a: IpAddr } }
    "new.free-text.v1" { pub struct E { a: String } }
    stored [{"a": "192.0.2.1"}] published [{"a": "x"}];

    a_string_that_only_its_decoder_limits_cannot_be_judged: CannotJudge at "a",
    "old.hidden-format.v1" { pub struct E { a: Option<String> } }
    "new.hidden-format.v1" { pub struct E { a: Option<SocketAddr> } }
    stored [{"a": "x"}] published [];

    a_list_that_becomes_a_set_breaks: Breaking at "a",
    "old.set.v1" { pub struct E { a: Vec<u8> } }
    "new.set.v1" { pub struct E { a: BTreeSet<u8> } }
    stored [{"a": [1, 1]}] published [];

    a_list_that_gets_a_fixed_length_breaks: Breaking at "a",
    "old.array.v1" { pub struct E { a: Vec<u8> } }
    "new.array.v1" { pub struct E { a: [u8; 2] } }
    stored [{"a": [1]}] published [];

    a_longer_tuple_breaks: Breaking at "a",
    "old.tuple.v1" { pub struct E { a: (u8, u8) } }
    "new.tuple.v1" { pub struct E { a: (u8, u8, Option<u8>) } }
    stored [{"a": [1, 2]}] published [];

    an_item_of_a_tuple_is_followed: Breaking at "a.1",
    "old.item.v1" { pub struct E { a: (u8, u16) } }
    "new.item.v1" { pub struct E { a: (u8, u8) } }
    stored [{"a": [1, 256]}] published [];

    narrowed_keys_of_a_map_break: Breaking at "a[key]",
    "old.keys.v1" { pub struct E { a: BTreeMap<u64, u8> } }
    "new.keys.v1" { pub struct E { a: BTreeMap<u32, u8> } }
    stored [{"a": {"4294967296": 1}}] published [];

    widened_keys_of_a_map_are_unsafe: UnsafeForOldConsumers at "a[key]",
    "old.wide-keys.v1" { pub struct E { a: BTreeMap<u8, u8> } }
    "new.wide-keys.v1" { pub struct E { a: BTreeMap<u16, u8> } }
    stored [{"a": {"255": 1}}] published [{"a": {"256": 1}}];

    keys_that_lose_their_format_are_unsafe: UnsafeForOldConsumers at "a[key]",
    "old.free-keys.v1" { pub struct E { a: BTreeMap<IpAddr, u8> } }
    "new.free-keys.v1" { pub struct E { a: BTreeMap<String, u8> } }
    stored [{"a": {"192.0.2.1": 1}}] published [{"a": {"x": 1}}];

    a_removed_variant_among_the_keys_breaks: Breaking at "a.B",
    "old.enum-keys.v1" {
        pub struct E { a: BTreeMap<K, u8> }
        #[derive(PartialEq, Eq, PartialOrd, Ord)] enum K { A, B }
    }
    "new.enum-keys.v1" {
        pub struct E { a: BTreeMap<K, u8> }
        #[derive(PartialEq, Eq, PartialOrd, Ord)] enum K { A }
    }
    stored [{"a": {"B": 1}}] published [];

    keys_that_gain_a_format_break: Breaking at "a[key]",
    "old.key-format.v1" { pub struct E { a: BTreeMap<String, u8> } }
    "new.key-format.v1" { pub struct E { a: BTreeMap<IpAddr, u8> } }
    stored [{"a": {"x": 1}}] published [];

    becoming_any_json_is_unsafe: UnsafeForOldConsumers at "a",
    "old.any.v1" { pub struct E { a: u8 } }
    "new.any.v1" { pub struct E { a: Value } }
    stored [{"a": 1}] published [{"a": "x"}];

    ceasing_to_be_any_json_breaks: Breaking at "a",
    "old.not-any.v1" { pub struct E { a: Value } }
    "new.not-any.v1" { pub struct E { a: u8 } }
    stored [{"a": "x"}] published [];

    custom_code_that_writes_another_type_cannot_be_judged: CannotJudge at "a",
    "old.custom.v1" { pub struct E { a: Option<u8> } }
    "new.custom.v1" {
        pub struct E { #[serde(serialize_with = "super::super::as_text")] a: Option<u8> }
    }
    stored [{"a": 1}] published [];

    custom_code_that_changes_a_value_cannot_be_judged: CannotJudge at "a",
    "old.swallows.v1" { pub struct E { a: u8 } }
    "new.swallows.v1" {
        pub struct E { #[serde(deserialize_with = "super::super::doubled")] a: u8 }
    }
    stored [{"a": 1}] published [];

    a_new_field_beside_a_value_that_cannot_be_made_up_cannot_be_judged: CannotJudge at "b",
    "old.untried.v1" { pub struct E { a: SocketAddr } }
    "new.untried.v1" {
        pub struct E {
            a: SocketAddr,
            #[serde(deserialize_with = "serde::Deserialize::deserialize")] b: Option<u8>,
        }
    }
    stored [{"a": "192.0.2.1:80"}] published [];

    an_example_lets_the_gate_try_such_a_type: Compatible at "b",
    "old.example.v1" { pub struct E { #[schemars(example = &"192.0.2.1:80")] a: SocketAddr } }
    "new.example.v1" {
        pub struct E { #[schemars(example = &"192.0.2.2:80")] a: SocketAddr, b: Option<u8> }
    }
    stored [{"a": "192.0.2.1:80"}] published [];

    a_change_behind_an_unknown_keyword_cannot_be_judged: CannotJudge at "a",
    "old.keyword.v1" {
        pub struct E { #[schemars(extend("contains" = true))] a: Vec<S> }
        struct S(u16);
    }
    "new.keyword.v1" {
        pub struct E { #[schemars(extend("contains" = true))] a: Vec<S> }
        struct S(u8);
    }
    stored [{"a": [256]}] published [];
}

fn as_text<S: serde::Serializer>(number: &Option<u8>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&number.map(|number| number.to_string()), serializer)
}

fn doubled<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    <u8 as serde::Deserialize>::deserialize(deserializer).map(|number| number.wrapping_mul(2))
}
