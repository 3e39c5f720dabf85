//! Changes to enums, in each of serde's representations.

use super::table::cases;

cases! {
    a_new_variant_is_unsafe: UnsafeForOldConsumers at "k::C",
    "old.variant.v1" { pub struct E { k: Option<K> } enum K { A, B } }
    "new.variant.v1" { pub struct E { k: Option<K> } enum K { A, B, C } }
    stored [{"k": "A"}, {"k": "B"}, {"k": null}] published [{"k": "C"}];

    a_new_variant_with_data_is_unsafe: UnsafeForOldConsumers at "B",
    "old.data-variant.v1" { pub enum E { A } }
    "new.data-variant.v1" { pub enum E { A, B { x: u8 } } }
    stored ["A"] published [{"B": {"x": 1}}];

    a_new_variant_that_is_not_yet_written_is_compatible: Compatible at "B",
    "old.silent-variant.v1" { pub enum E { A } }
    "new.silent-variant.v1" { pub enum E { A, #[serde(skip_serializing)] B } }
    stored ["A"] published [];

    a_new_variant_is_compatible_where_others_were_caught: Compatible at "B",
    "old.caught.v1" { #[serde(tag = "t")] pub enum E { A { x: u8 }, #[serde(other)] Other } }
    "new.caught.v1" {
        #[serde(tag = "t")] pub enum E { A { x: u8 }, B { y: u8 }, #[serde(other)] Other }
    }
    stored [{"t": "A", "x": 1}] published [{"t": "B", "y": 1}];

    a_new_variant_with_content_is_not_caught_under_an_adjacent_tag: UnsafeForOldConsumers at "B",
    "old.uncaught.v1" {
        #[serde(tag = "t", content = "c")] pub enum E { A(u8), #[serde(other)] Other }
    }
    "new.uncaught.v1" {
        #[serde(tag = "t", content = "c")] pub enum E { A(u8), B(u8), #[serde(other)] Other }
    }
    stored [{"t": "A", "c": 1}] published [{"t": "B", "c": 1}];

    a_removed_variant_breaks: Breaking at "B",
    "old.lost-variant.v1" { pub enum E { A, B(u8) } }
    "new.lost-variant.v1" { pub enum E { A } }
    stored [{"B": 1}] published [];

    a_removed_variant_breaks_even_if_it_is_caught: Breaking at "B",
    "old.swallowed.v1" { pub enum E { A, B, #[serde(other)] Other } }
    "new.swallowed.v1" { pub enum E { A, #[serde(other)] Other } }
    stored ["B"] published [];

    ceasing_to_catch_unknown_variants_breaks: Breaking at "",
    "old.uncatching.v1" { pub enum E { A, #[serde(other)] Other } }
    "new.uncatching.v1" { pub enum E { A, Other } }
    stored ["B" => "Other"] published [];

    a_renamed_variant_breaks: Breaking at "A",
    "old.renamed-variant.v1" { pub enum E { A } }
    "new.renamed-variant.v1" { #[serde(rename_all = "lowercase")] pub enum E { A } }
    stored ["A"] published [];

    a_renamed_variant_with_an_alias_is_unsafe: UnsafeForOldConsumers at "B",
    "old.variant-alias.v1" { #[serde(tag = "t")] pub enum E { A { x: u8 }, C } }
    "new.variant-alias.v1" {
        #[serde(tag = "t")] pub enum E { #[serde(alias = "A")] B { x: u8 }, C }
    }
    stored [{"t": "A", "x": 1} => {"t": "B", "x": 1}] published [{"t": "B", "x": 1}];

    a_removed_alias_of_a_variant_breaks: Breaking at "A",
    "old.lost-variant-alias.v1" { pub enum E { #[serde(alias = "A")] B } }
    "new.lost-variant-alias.v1" { pub enum E { B } }
    stored ["A" => "B"] published [];

    a_unit_variant_that_gains_data_breaks: Breaking at "A",
    "old.gains-data.v1" { pub enum E { A } }
    "new.gains-data.v1" { pub enum E { A { x: Option<u8> } } }
    stored ["A"] published [];

    a_tagged_unit_variant_may_gain_optional_fields: Compatible at "A.x",
    "old.gains-fields.v1" { #[serde(tag = "t")] pub enum E { A } }
    "new.gains-fields.v1" { #[serde(tag = "t")] pub enum E { A { x: Option<u8> } } }
    stored [{"t": "A"}] published [{"t": "A", "x": 1}];

    a_struct_inside_a_tagged_variant_is_followed: Breaking at "A.y",
    "old.newtype.v1" { #[serde(tag = "t")] pub enum E { A(S), B } pub struct S { x: u8 } }
    "new.newtype.v1" { #[serde(tag = "t")] pub enum E { A(S), B } pub struct S { x: u8, y: u8 } }
    stored [{"t": "A", "x": 1}] published [];

    content_under_an_adjacent_tag_is_followed: Breaking at "A.c",
    "old.content.v1" { #[serde(tag = "t", content = "c")] pub enum E { A(u16), B } }
    "new.content.v1" { #[serde(tag = "t", content = "c")] pub enum E { A(u8), B } }
    stored [{"t": "A", "c": 256}] published [];

    another_tag_breaks: Breaking at "",
    "old.retagged.v1" { #[serde(tag = "t")] pub enum E { A } }
    "new.retagged.v1" { #[serde(tag = "kind")] pub enum E { A } }
    stored [{"t": "A"}] published [];

    another_representation_breaks: Breaking at "",
    "old.tagged.v1" { pub enum E { A { x: u8 } } }
    "new.tagged.v1" { #[serde(tag = "t")] pub enum E { A { x: u8 } } }
    stored [{"A": {"x": 1}}] published [];

    a_new_variant_of_a_flattened_enum_is_unsafe: UnsafeForOldConsumers at "B",
    "old.flat-variant.v1" {
        pub struct E { id: u8, #[serde(flatten)] k: K }
        #[serde(tag = "t")] enum K { A { x: u8 } }
    }
    "new.flat-variant.v1" {
        pub struct E { id: u8, #[serde(flatten)] k: K }
        #[serde(tag = "t")] enum K { A { x: u8 }, B }
    }
    stored [{"id": 1, "t": "A", "x": 1}] published [{"id": 1, "t": "B"}];

    a_field_in_a_flattened_enum_is_followed: Compatible at "A.y",
    "old.flat-field.v1" {
        pub struct E { id: u8, #[serde(flatten)] k: K }
        enum K { A { x: u8 }, B }
    }
    "new.flat-field.v1" {
        pub struct E { id: u8, #[serde(flatten)] k: K }
        enum K { A { x: u8, y: Option<u8> }, B }
    }
    stored [{"id": 1, "A": {"x": 1}}, {"id": 1, "B": null}] published [];

    a_newly_flattened_enum_cannot_be_judged: CannotJudge at "",
    "old.flat-enum.v1" { pub struct E { id: u8 } }
    "new.flat-enum.v1" {
        pub struct E { id: u8, #[serde(flatten)] k: K }
        #[serde(tag = "t")] enum K { A }
    }
    stored [{"id": 1}] published [];

    a_new_untagged_alternative_is_unsafe: UnsafeForOldConsumers at "",
    "old.alternative.v1" { #[serde(untagged)] pub enum E { A(u8), B { x: u8 } } }
    "new.alternative.v1" { #[serde(untagged)] pub enum E { A(u8), B { x: u8 }, C(String) } }
    stored [1, {"x": 1}] published ["c"];

    a_removed_untagged_alternative_breaks: Breaking at "",
    "old.lost-alternative.v1" { #[serde(untagged)] pub enum E { A { x: u8 }, B { y: u8 } } }
    "new.lost-alternative.v1" { #[serde(untagged)] pub enum E { A { x: u8 } } }
    stored [{"y": 1}] published [];

    a_field_in_a_distinct_untagged_alternative_is_followed: Compatible at "z",
    "old.distinct.v1" { #[serde(untagged)] pub enum E { A { x: u8 }, B { y: u8 } } }
    "new.distinct.v1" { #[serde(untagged)] pub enum E { A { x: u8 }, B { y: u8, z: Option<u8> } } }
    stored [{"x": 1}, {"y": 1}] published [{"y": 1, "z": 1}];

    another_order_of_overlapping_alternatives_cannot_be_judged: CannotJudge at "",
    "old.overlap.v1" { #[serde(untagged)] pub enum E { A { x: u8, y: u8 }, B { x: u8 } } }
    "new.overlap.v1" { #[serde(untagged)] pub enum E { B { x: u8 }, A { x: u8, y: u8 } } }
    stored [{"x": 1, "y": 2}] published [];

    an_enum_that_becomes_a_string_is_unsafe: UnsafeForOldConsumers at "k",
    "old.stringly.v1" { pub struct E { k: K } enum K { A } }
    "new.stringly.v1" { pub struct E { k: String } }
    stored [{"k": "A"}] published [{"k": "Z"}];
}
