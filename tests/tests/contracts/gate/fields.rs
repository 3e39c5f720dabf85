//! Changes to the fields of structs.

use super::table::cases;

cases! {
    a_new_optional_field_is_compatible: Compatible at "b",
    "old.optional.v1" { pub struct E { a: u8 } }
    "new.optional.v1" { pub struct E { a: u8, b: Option<String> } }
    stored [{"a": 1}] published [{"a": 1, "b": "x"}];

    a_new_defaulted_field_is_compatible: Compatible at "b",
    "old.defaulted.v1" { pub struct E { a: u8 } }
    "new.defaulted.v1" { pub struct E { a: u8, #[serde(default)] b: Vec<u8> } }
    stored [{"a": 1}] published [{"a": 1, "b": [2]}];

    a_new_field_under_a_default_for_the_struct_is_compatible: Compatible at "b",
    "old.all-default.v1" { pub struct E { a: u8 } }
    "new.all-default.v1" { #[derive(Default)] #[serde(default)] pub struct E { a: u8, b: u8 } }
    stored [{"a": 1}] published [{"a": 1, "b": 2}];

    a_new_required_field_breaks: Breaking at "b",
    "old.required.v1" { pub struct E { a: u8 } }
    "new.required.v1" { pub struct E { a: u8, b: u8 } }
    stored [{"a": 1}] published [];

    a_new_option_that_custom_code_makes_required_breaks: Breaking at "b",
    "old.secretly-required.v1" { pub struct E { a: u8 } }
    "new.secretly-required.v1" {
        pub struct E {
            a: u8,
            #[serde(deserialize_with = "serde::Deserialize::deserialize")] b: Option<u8>,
        }
    }
    stored [{"a": 1}] published [];

    a_removed_field_breaks: Breaking at "b",
    "old.removed.v1" { pub struct E { a: u8, b: Option<u8> } }
    "new.removed.v1" { pub struct E { a: u8 } }
    stored [{"a": 1, "b": 2}] published [];

    a_skipped_field_is_a_removed_one: Breaking at "b",
    "old.skipped.v1" { pub struct E { a: u8, b: u8 } }
    "new.skipped.v1" { pub struct E { a: u8, #[serde(skip)] b: u8 } }
    stored [{"a": 1, "b": 2}] published [];

    a_field_that_is_no_longer_read_breaks: Breaking at "a",
    "old.unread.v1" { pub struct E { a: u8 } }
    "new.unread.v1" { pub struct E { #[serde(skip_deserializing)] a: u8 } }
    stored [{"a": 1}] published [];

    a_field_that_was_never_read_must_be_read_as_it_was_written: Breaking at "a",
    "old.now-read.v1" { pub struct E { #[serde(skip_deserializing)] a: u8 } }
    "new.now-read.v1" { pub struct E { a: Option<String> } }
    stored [{"a": 0}] published [];

    a_new_field_that_is_only_written_is_compatible: Compatible at "b",
    "old.computed.v1" { pub struct E { a: u8 } }
    "new.computed.v1" { pub struct E { a: u8, #[serde(skip_deserializing)] b: u8 } }
    stored [{"a": 1}] published [{"a": 1, "b": 0}];

    a_field_that_may_now_be_left_out_is_unsafe: UnsafeForOldConsumers at "a",
    "old.omitted.v1" { pub struct E { a: Vec<u8> } }
    "new.omitted.v1" {
        pub struct E { #[serde(default, skip_serializing_if = "Vec::is_empty")] a: Vec<u8> }
    }
    stored [{"a": [1]}] published [{}];

    a_new_default_is_compatible: Compatible at "a",
    "old.gains-default.v1" { pub struct E { a: u8 } }
    "new.gains-default.v1" { pub struct E { #[serde(default)] a: u8 } }
    stored [{"a": 1}] published [];

    a_lost_default_breaks_what_earlier_versions_stored: Breaking at "a",
    "old.loses-default.v1" { pub struct E { #[serde(default)] a: u8 } }
    "new.loses-default.v1" { pub struct E { a: u8 } }
    stored [{}] published [];

    a_renamed_field_breaks: Breaking at "a",
    "old.renamed.v1" { pub struct E { a: Option<u8> } }
    "new.renamed.v1" { pub struct E { b: Option<u8> } }
    stored [{"a": 1}] published [];

    another_case_for_all_names_breaks: Breaking at "a_b",
    "old.camel.v1" { pub struct E { a_b: u8 } }
    "new.camel.v1" { #[serde(rename_all = "camelCase")] pub struct E { a_b: u8 } }
    stored [{"a_b": 1}] published [];

    a_renamed_field_with_an_alias_is_unsafe: UnsafeForOldConsumers at "a",
    "old.alias.v1" { pub struct E { a: u8, c: Option<u8> } }
    "new.alias.v1" { pub struct E { #[serde(alias = "a")] b: u8, c: Option<u8> } }
    stored [{"a": 1} => {"b": 1}] published [{"b": 1}];

    an_alias_of_a_field_of_another_type_breaks: Breaking at "a",
    "old.wrong-alias.v1" { pub struct E { a: u8 } }
    "new.wrong-alias.v1" { pub struct E { #[serde(alias = "a")] b: Option<String> } }
    stored [{"a": 1}] published [];

    a_new_alias_is_compatible: Compatible at "b",
    "old.early-alias.v1" { pub struct E { a: u8 } }
    "new.early-alias.v1" { pub struct E { #[serde(alias = "b")] a: u8 } }
    stored [{"a": 1}] published [];

    a_rename_to_an_alias_that_was_locked_before_is_compatible: Compatible at "",
    "old.swap.v1" { pub struct E { #[serde(alias = "b")] a: u8 } }
    "new.swap.v1" { pub struct E { #[serde(alias = "a")] b: u8 } }
    stored [{"a": 1} => {"b": 1}] published [{"b": 1}];

    a_removed_alias_breaks: Breaking at "s.a",
    "old.lost-alias.v1" { pub struct E { s: S } struct S { #[serde(alias = "a")] b: Option<u8> } }
    "new.lost-alias.v1" { pub struct E { s: S } struct S { b: Option<u8> } }
    stored [{"s": {"a": 1}} => {"s": {"b": 1}}] published [];

    a_new_field_is_unsafe_where_unknown_ones_were_denied: UnsafeForOldConsumers at "b",
    "old.denied.v1" { #[serde(deny_unknown_fields)] pub struct E { a: u8 } }
    "new.denied.v1" { #[serde(deny_unknown_fields)] pub struct E { a: u8, b: Option<u8> } }
    stored [{"a": 1}] published [{"a": 1, "b": 2}];

    denying_unknown_fields_breaks_what_other_producers_stored: Breaking at "",
    "old.denies.v1" { pub struct E { a: u8 } }
    "new.denies.v1" { #[serde(deny_unknown_fields)] pub struct E { a: u8 } }
    stored [{"a": 1, "b": 2} => {"a": 1}] published [];

    allowing_unknown_fields_is_compatible: Compatible at "",
    "old.allows.v1" { #[serde(deny_unknown_fields)] pub struct E { a: u8 } }
    "new.allows.v1" { pub struct E { a: u8 } }
    stored [{"a": 1}] published [];

    a_change_deep_inside_is_followed: Breaking at "s[][].a",
    "old.nested.v1" { pub struct E { s: Option<Vec<BTreeMap<String, S>>> } struct S { a: u8 } }
    "new.nested.v1" { pub struct E { s: Option<Vec<BTreeMap<String, S>>> } struct S { a: bool } }
    stored [{"s": [{"k": {"a": 1}}]}] published [];

    a_renamed_rust_type_is_compatible: Compatible at "",
    "old.type-name.v1" { pub struct E { s: S } struct S { a: u8 } }
    "new.type-name.v1" { pub struct E { s: Größe } struct Größe { a: u8 } }
    stored [{"s": {"a": 1}}] published [];

    a_compatible_change_to_a_recursive_type_is_followed: Compatible at "b",
    "old.tree.v1" { pub struct E { below: Vec<E> } }
    "new.tree.v1" { pub struct E { below: Vec<E>, b: Option<u8> } }
    stored [{"below": [{"below": []}]}] published [{"below": [], "b": 1}];

    a_break_in_mutually_recursive_types_is_followed: Breaking at "s.a",
    "old.cycle.v1" { pub struct E { s: Option<S> } struct S { a: u16, e: Box<E> } }
    "new.cycle.v1" { pub struct E { s: Option<S> } struct S { a: u8, e: Box<E> } }
    stored [{"s": {"a": 1, "e": {"s": {"a": 256, "e": {"s": null}}}}}] published [];

    flattening_a_struct_that_was_nested_breaks: Breaking at "s",
    "old.flattens.v1" { pub struct E { s: S } struct S { a: u8 } }
    "new.flattens.v1" { pub struct E { #[serde(flatten)] s: S } struct S { a: u8 } }
    stored [{"s": {"a": 1}}] published [];

    an_alias_inside_a_flattened_struct_is_followed: UnsafeForOldConsumers at "a",
    "old.flat-alias.v1" { pub struct E { a: u8 } }
    "new.flat-alias.v1" {
        pub struct E { #[serde(flatten)] s: S }
        struct S { #[serde(alias = "a")] b: u8 }
    }
    stored [{"a": 1} => {"b": 1}] published [{"b": 1}];

    a_required_field_in_a_flattened_option_breaks: Breaking at "b",
    "old.flat-option.v1" { pub struct E { #[serde(flatten)] s: Option<S> } struct S { a: u8 } }
    "new.flat-option.v1" {
        pub struct E { #[serde(flatten)] s: Option<S> }
        struct S { a: u8, b: u8 }
    }
    stored [{"a": 1}] published [];

    a_new_field_beside_a_flattened_map_cannot_be_judged: CannotJudge at "b",
    "old.flat-map.v1" { pub struct E { a: u8, #[serde(flatten)] rest: BTreeMap<String, Value> } }
    "new.flat-map.v1" {
        pub struct E { a: u8, b: Option<u8>, #[serde(flatten)] rest: BTreeMap<String, Value> }
    }
    stored [{"a": 1, "b": "x"}] published [];

    giving_a_unit_struct_fields_breaks: Breaking at "",
    "old.unit.v1" { pub struct E; }
    "new.unit.v1" { pub struct E { a: Option<u8> } }
    stored [null] published [];
}
