//! The last stage: the code that goes beside the item.
//!
//! It names everything by an absolute path, since the user's scope may shadow anything. Each bound
//! on a user's type is asked for once, with the user's own tokens, so that a mistake is one error.

use std::time::Duration;

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Member, ReturnType};

use crate::parse::{ConsumerArguments, RetryDelay};
use crate::validate::{Consumer, Event, Events, Passing, Variant, conditions, field_name};

pub fn event(event: &Event<'_>) -> TokenStream {
    let Event { ident, name, version, key, upcasts, .. } = event;
    let type_name = qualified(ident);
    let key_field = optional(key.as_ref().map(field_name));
    let key_text = optional(key.as_ref().map(|key| key_text(event, key)));
    let mut has_key = key.is_some().to_token_stream();
    let upcast = optional(upcasts.as_ref().map(|_| quote!(__EVENTBUS_OLDER.upcast)));
    let older = upcasts.as_ref().map(|older| {
        has_key.extend(quote!(&& __EVENTBUS_OLDER.has_key));
        let same_event = check(
            older.span(),
            &quote!(__EVENTBUS_OLDER.is_version_of(#name)),
            "`upcasts` takes an older version of the same event; the names may differ only in their versions",
        );
        let lower_version = check(
            older.span(),
            &quote!(!__EVENTBUS_OLDER.is_version_of(#name) || __EVENTBUS_OLDER.version < #version),
            &format!("`upcasts` takes a version lower than v{version}; put it on the newer type"),
        );
        // A missing conversion is reported on the newer type, so that is shown at `upcasts` too.
        let newer = Ident::new_raw(&ident.unraw().to_string(), ident.span().located_at(older.span()));
        quote! {
            const __EVENTBUS_OLDER: ::eventbus::__private::Older =
                ::eventbus::__private::Older::of::<#older, #newer>();
            #same_event
            #lower_version
        }
    });
    scoped(&quote! {
        use ::eventbus::__private::{NotClone as _, Undescribed as _};

        #older

        static __EVENTBUS_PROBE: ::eventbus::Probe = ::eventbus::Probe {
            name: #name,
            version: #version,
            type_name: #type_name,
            key_field: #key_field,
            codec: <#ident as ::eventbus::__private::Storable>::CODEC,
            duplicate: ::eventbus::__private::Duplicator::<#ident>::DUPLICATE,
            upcast: #upcast,
            description: ::eventbus::__private::Describer::<#ident>::DESCRIPTION,
        };

        #[automatically_derived]
        impl ::eventbus::Event for #ident {
            const NAME: &'static ::core::primitive::str = #name;
            const VERSION: ::core::primitive::u32 = #version;
            const HAS_KEY: ::core::primitive::bool = #has_key;

            fn probe() -> &'static ::eventbus::Probe {
                &__EVENTBUS_PROBE
            }

            fn __key(&self) -> ::core::option::Option<::eventbus::__private::Text> {
                #key_text
            }
        }

        ::eventbus::__private::inventory::submit! {
            ::eventbus::__private::LinkedEvent(<#ident as ::eventbus::Event>::probe)
        }
    })
}

fn key_text(event: &Event<'_>, key: &Member) -> TokenStream {
    let value = local("__key", key.span());
    let text = quote!(::eventbus::__private::key_text(#value));
    let Some(variants) = &event.variants else {
        return quote!(match *self { Self { #key: ref #value, .. } => #text });
    };
    let arms = variants.iter().map(|syn::Variant { attrs, ident, .. }| {
        let conditions = conditions(attrs);
        quote!(#(#conditions)* Self::#ident { #key: ref #value, .. } => #text,)
    });
    quote!(match *self { #(#arms)* })
}

pub fn events(Events { ident, variants }: &Events<'_>) -> TokenStream {
    let variants = variants.iter().map(|Variant { attributes, ident: variant, event }| {
        let conditions = conditions(attributes);
        quote! {
            #(#conditions)*
            ::eventbus::__private::Variant::of::<#event>(|__event| {
                ::eventbus::__private::wrap(__event, #ident::#variant)
            })
        }
    });
    scoped(&quote! {
        const __EVENTBUS_VARIANTS: ::eventbus::__private::Variants<#ident> =
            ::eventbus::__private::Variants(&[#(#variants),*]);

        #[automatically_derived]
        impl ::eventbus::Message for #ident {
            const ALWAYS_HAS_KEY: ::core::primitive::bool = __EVENTBUS_VARIANTS.all_have_keys();

            fn __probes() -> ::std::vec::Vec<&'static ::eventbus::Probe> {
                __EVENTBUS_VARIANTS.probes()
            }

            fn __restore(
                __record: &::eventbus::__private::Record,
            ) -> ::core::result::Result<Self, ::eventbus::DecodeError> {
                __EVENTBUS_VARIANTS.restore(__record)
            }
        }
    })
}

pub fn consumer(consumer: &Consumer<'_>) -> TokenStream {
    let Consumer { arguments, signature, event, parameters, .. } = consumer;
    let function = qualified(&signature.ident);
    let id = arguments.id.as_ref().map(ToTokens::to_token_stream).unwrap_or_else(|| {
        let name = signature.ident.unraw().to_string();
        quote!(::core::concat!(::core::env!("CARGO_CRATE_NAME"), ".", #name))
    });
    let keyed = arguments.orderings.iter().find(|ordering| *ordering == "keyed").map(|keyed| {
        let fix = "`keyed` needs a key: add `key = some_field` to the `#[event]` of each type and version that it takes";
        check(keyed.span(), &quote!(__EVENTBUS_TAKES.has_key), fix)
    });
    let pattern = match &arguments.pattern {
        Some(pattern) => {
            let fix = "`pattern` picks raw events: take `&eventbus::RawEvent`, or remove `pattern`";
            check(pattern.name.span(), &quote!(__EVENTBUS_TAKES.is_raw), fix)
        }
        None => {
            let fix =
                "a handler of raw events must say which: `#[consumer(pattern = \"thing.*\")]`";
            check(event.span(), &quote!(!__EVENTBUS_TAKES.is_raw), fix)
        }
    };
    let needs = parameters.iter().map(|parameter| {
        let (conditions, ty) = (conditions(&parameter.attrs), &parameter.ty);
        quote!(#(#conditions)* <#ty as ::eventbus::__private::Parameter<'_>>::need())
    });
    let (config, adapter) = (config(arguments), adapter(consumer));
    scoped(&quote! {
        const __EVENTBUS_TAKES: ::eventbus::__private::Takes<#event> =
            ::eventbus::__private::takes::<#event>();
        #keyed
        #pattern

        fn __eventbus_registration() -> ::eventbus::Registration {
            (__EVENTBUS_TAKES.register)(#id, #config, &[#(#needs),*], #adapter)
        }

        ::eventbus::__private::inventory::submit! {
            ::eventbus::__private::LinkedConsumer {
                id: #id,
                function: #function,
                registration: __eventbus_registration,
            }
        }
    })
}

/// The closure that takes the handler's arguments from a `Call`, and calls it.
fn adapter(Consumer { signature, event, passing, parameters, .. }: &Consumer<'_>) -> TokenStream {
    let function = &signature.ident;
    let call = local("__call", function.span());
    let event = match passing {
        Passing::Reference => quote!(&*(__EVENTBUS_TAKES.one)(&#call)?),
        Passing::Slice => quote!(&*__EVENTBUS_TAKES.many(&#call)?),
        Passing::Value => {
            quote!(::eventbus::__private::owned::<#event>((__EVENTBUS_TAKES.one)(&#call)?))
        }
    };
    let parameters = parameters.iter().map(|parameter| {
        let (conditions, ty) = (conditions(&parameter.attrs), &parameter.ty);
        quote!(#(#conditions)* <#ty as ::eventbus::__private::Parameter<'_>>::extract(&mut #call)?)
    });
    let output = match &signature.output {
        ReturnType::Type(_, output) => local("__output", output.span()),
        ReturnType::Default => local("__output", function.span()),
    };
    // Naming the function as a value tells Clippy that it has to be async, even if it never awaits.
    quote_spanned! {generated(function.span())=>
        |mut #call| ::eventbus::__private::sendable(async move {
            let __handler = #function;
            let #output = __handler(#event, #(#parameters),*).await;
            ::eventbus::__private::HandlerResult::__into_result(#output)
        })
    }
}

fn config(arguments: &ConsumerArguments) -> TokenStream {
    let mut config = match arguments.orderings.first() {
        Some(ordering) => quote!(::eventbus::Config::#ordering()),
        None => quote!(<::eventbus::Config as ::core::default::Default>::default()),
    };
    let number = Literal::u32_unsuffixed;
    let options = [
        arguments.workers.as_ref().map(|it| number(it.value)).map(|it| quote!(.workers(#it))),
        arguments.attempts.map(|it| quote!(.attempts(#it))),
        arguments.retry_delay.as_ref().map(retry_delay).map(|it| quote!(.retry_delay(#it))),
        arguments.timeout.map(duration).map(|it| quote!(.timeout(#it))),
        arguments.hold.as_ref().map(|_| quote!(.on_exhausted(::eventbus::OnExhausted::Hold))),
        arguments.pattern.as_ref().map(|it| &it.value).map(|it| quote!(.pattern(#it))),
        arguments.batch.map(number).map(|it| quote!(.batch(#it))),
        arguments.broadcast.then(|| quote!(.broadcast())),
        arguments.earliest.as_ref().map(|_| quote!(.start(::eventbus::Start::Earliest))),
        arguments.renamed_from.as_ref().map(|it| quote!(.renamed_from(#it))),
    ];
    config.extend(options.into_iter().flatten());
    match &arguments.filter {
        Some(keep) => quote!((__EVENTBUS_TAKES.filter)(#config, #keep)),
        None => config,
    }
}

fn retry_delay(delay: &RetryDelay) -> TokenStream {
    match delay {
        RetryDelay::Fixed(delay) => {
            let delay = duration(*delay);
            quote!(::eventbus::RetryDelay::fixed(#delay))
        }
        RetryDelay::Doubling { first, cap } => {
            let (first, cap) = (duration(*first), duration(*cap));
            quote!(::eventbus::RetryDelay::doubling(#first, #cap))
        }
        RetryDelay::Function(function) => quote!(::eventbus::__private::retry_delay(#function)),
    }
}

fn duration(duration: Duration) -> TokenStream {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#seconds, #nanos))
}

/// Keeps the items out of the user's namespace. Deprecating an event or a handler is not a use of it.
fn scoped(items: &TokenStream) -> TokenStream {
    quote! {
        #[allow(deprecated)]
        const _: () = { #items };
    }
}

/// A compile error at `span`, unless the constant `condition` holds.
fn check(span: Span, condition: &TokenStream, message: &str) -> TokenStream {
    let refusal = quote_spanned!(span=> ::core::panic!(#message));
    quote!(const _: () = if !(#condition) { #refusal };)
}

/// A span that errors show at `place`, but that lints and name resolution know to be the macro's.
fn generated(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

fn local(name: &str, place: Span) -> Ident {
    Ident::new(name, generated(place))
}

fn qualified(ident: &Ident) -> TokenStream {
    let name = ident.unraw().to_string();
    quote!(::core::concat!(::core::module_path!(), "::", #name))
}

fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
