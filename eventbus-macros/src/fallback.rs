//! What stands in for an expansion after an error, so that each use of the item is not another
//! error. None of it ever runs.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Item, ItemEnum, ItemStruct, parse_quote};

/// The empty name tells `upcasts` not to judge it.
pub fn event(item: &Item) -> TokenStream {
    let members = quote! {
        const NAME: &'static ::core::primitive::str = "";
        const VERSION: ::core::primitive::u32 = 0;
        const HAS_KEY: ::core::primitive::bool = true;

        fn probe() -> &'static ::eventbus::Probe {
            ::core::unreachable!()
        }

        fn __key(&self) -> ::core::option::Option<::eventbus::__private::Text> {
            ::core::unreachable!()
        }
    };
    implement(item, &quote!(::eventbus::Event), &members)
}

pub fn events(item: &Item) -> TokenStream {
    let members = quote! {
        const ALWAYS_HAS_KEY: ::core::primitive::bool = true;

        fn __probes() -> ::std::vec::Vec<&'static ::eventbus::Probe> {
            ::core::unreachable!()
        }

        fn __restore(
            _: &::eventbus::__private::Record,
        ) -> ::core::result::Result<Self, ::eventbus::DecodeError> {
            ::core::unreachable!()
        }
    };
    implement(item, &quote!(::eventbus::Message), &members)
}

/// Nothing refers to a consumer's expansion.
pub fn consumer(_: &Item) -> TokenStream {
    TokenStream::new()
}

fn implement(item: &Item, name: &TokenStream, members: &TokenStream) -> TokenStream {
    let (Item::Struct(ItemStruct { ident, generics, .. })
    | Item::Enum(ItemEnum { ident, generics, .. })) = item
    else {
        return TokenStream::new();
    };
    let mut generics = generics.clone();
    let supertraits = parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static);
    generics.make_where_clause().predicates.push(supertraits);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote!(impl #parameters #name for #ident #arguments #bounds { #members })
}
