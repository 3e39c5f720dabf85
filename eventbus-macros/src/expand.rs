//! The last stage: the code that goes beside the item.
//!
//! It names everything by an absolute path, since the user's scope may shadow anything. Each bound
//! on a user's type is asked for once, with the user's own tokens, so that a mistake is one error.

use std::time::Duration;

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Member, ReturnType, Type};

use crate::parse::{ConsumerArguments, Count, RetryDelay, Value};
use crate::validate::{Consumer, Event, Events, Passing, Variant, conditions, field_name};

pub fn event(event: &Event<'_>) -> TokenStream {
    let Event { ident, name, version, key, upcasts, one_way, .. } = event;
    let type_name = qualified(ident);
    let key = Some(key).filter(|fields| !fields.is_empty());
    let key_field =
        optional(key.map(|fields| Vec::from_iter(fields.iter().map(field_name)).join(", ")));
    let key_text = optional(key.map(|key| key_text(event, key)));
    let same_variant = optional(
        event.variants.as_ref().map(|_| quote!(::eventbus::__private::same_variant::<#ident>)),
    );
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
            one_way: #one_way,
            same_variant: #same_variant,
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

fn key_text(event: &Event<'_>, key: &[Member]) -> TokenStream {
    let values: Vec<_> =
        key.iter().enumerate().map(|(at, it)| local(&format!("__key{at}"), it.span())).collect();
    let text = match &values[..] {
        [value] => quote!(::eventbus::__private::key_text(#value)),
        _ => {
            quote!(::eventbus::__private::joined_key(&[#(::eventbus::__private::key_text(#values)),*]))
        }
    };
    let Some(variants) = &event.variants else {
        return quote!(match *self { Self { #(#key: ref #values,)* .. } => #text });
    };
    let arms = variants.iter().map(|syn::Variant { attrs, ident, .. }| {
        let conditions = conditions(attrs);
        quote!(#(#conditions)* Self::#ident { #(#key: ref #values,)* .. } => #text,)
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
    let Consumer { arguments, signature, owner, event, parameters, .. } = consumer;
    let mut path: Vec<_> = owner.iter().filter_map(|owner| type_name(owner)).collect();
    path.push(signature.ident.unraw().to_string());
    let function = path.join("::");
    let function = quote!(::core::concat!(::core::module_path!(), "::", #function));
    let id = arguments.id.as_ref().map(text).unwrap_or_else(|| {
        let name = path.join(".");
        quote!(::core::concat!(::core::env!("CARGO_CRATE_NAME"), ".", #name))
    });
    let keyed = arguments.orderings.iter().find(|ordering| *ordering == "keyed" && arguments.key.is_none()).map(|keyed| {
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
    let requirements = parameters.iter().map(|parameter| {
        let (conditions, ty) = (conditions(&parameter.attrs), &parameter.ty);
        quote!(#(#conditions)* <#ty as ::eventbus::FromAttempt<'_>>::requirement())
    });
    let state =
        receiver(consumer).map(|it| quote!(<#it as ::eventbus::FromAttempt<'_>>::requirement(),));
    let counts = count_checks(arguments);
    let rates = [&arguments.rate, &arguments.rate_per_tenant].into_iter().flatten().map(|it| {
        let (rate, form) = (
            text(&it.value),
            "a rate is a number, a slash, and `s`, `m`, `h` or `d`, as in \"10/s\" or \"500/15m\"",
        );
        check(rate.span(), &quote!(::eventbus::__private::interval_of(#rate).is_some()), form)
    });
    let (config, adapter) = (config(arguments), adapter(consumer));
    scoped(&quote! {
        const __EVENTBUS_TAKES: ::eventbus::__private::Takes<#event> =
            ::eventbus::__private::takes::<#event>();
        #keyed
        #pattern
        #(#counts)*
        #(#rates)*

        fn __eventbus_registration() -> ::eventbus::Registration {
            ::eventbus::__private::registration(
                __EVENTBUS_TAKES.message, #id, #config, &[#state #(#requirements),*], #adapter,
            )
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

/// The closure that takes the handler's arguments from an `Attempt`, and calls it.
fn adapter(consumer: &Consumer<'_>) -> TokenStream {
    let Consumer { signature, owner, event, passing, parameters, .. } = consumer;
    let function = &signature.ident;
    let call = local("__attempt", function.span());
    let owner = owner.map(|owner| quote!(<#owner>::));
    let state = receiver(consumer)
        .map(|it| quote!(&*<#it as ::eventbus::FromAttempt<'_>>::from_attempt(&mut #call)?,));
    let one = quote! {
        __EVENTBUS_TAKES.one(::eventbus::__private::shared(&#call, __EVENTBUS_TAKES.message)?)
    };
    let event = match passing {
        Passing::Reference => one,
        Passing::Slice => quote!(&*__EVENTBUS_TAKES.many(&#call)?),
        Passing::Value => quote!(::eventbus::__private::owned::<#event>(#one)),
    };
    let parameters = parameters.iter().map(|parameter| {
        let (conditions, ty) = (conditions(&parameter.attrs), &parameter.ty);
        quote!(#(#conditions)* <#ty as ::eventbus::FromAttempt<'_>>::from_attempt(&mut #call)?)
    });
    let output = match &signature.output {
        ReturnType::Type(_, output) => local("__output", output.span()),
        ReturnType::Default => local("__output", function.span()),
    };
    // Naming the function as a value tells Clippy that it has to be async, even if it never awaits.
    quote_spanned! {generated(function.span())=>
        |mut #call| ::eventbus::__private::sendable(async move {
            let __handler = #owner #function;
            let #output = __handler(#state #event, #(#parameters),*).await;
            ::eventbus::__private::HandlerResult::__into_result(#output)
        })
    }
}

/// The parameter that stands for a method's `&self`.
fn receiver(Consumer { signature, owner, .. }: &Consumer<'_>) -> Option<TokenStream> {
    signature.receiver().and(*owner).map(|owner| quote!(::eventbus::State<#owner>))
}

fn type_name(ty: &Type) -> Option<String> {
    match ty {
        Type::Path(ty) => Some(ty.path.segments.last()?.ident.unraw().to_string()),
        Type::Group(group) => type_name(&group.elem),
        _ => None,
    }
}

fn text(value: &Value<LitStr>) -> TokenStream {
    match value {
        Value::Literal(text) => text.to_token_stream(),
        Value::Constant(text) => text.to_token_stream(),
    }
}

/// A constant may be of any integer type, since [`check_count`] has seen that it fits.
fn count(count: &Count) -> TokenStream {
    match &count.value {
        Value::Literal(number) => Literal::u32_unsuffixed(*number).to_token_stream(),
        Value::Constant(number) => quote!((#number) as ::core::primitive::i128 as _),
    }
}

fn counts(arguments: &ConsumerArguments) -> impl Iterator<Item = &Count> {
    let ConsumerArguments {
        workers,
        attempts,
        batch,
        pause_after,
        concurrency,
        concurrency_per_tenant,
        ..
    } = arguments;
    [workers, attempts, batch, pause_after, concurrency, concurrency_per_tenant]
        .into_iter()
        .flatten()
}

pub fn count_checks(arguments: &ConsumerArguments) -> impl Iterator<Item = TokenStream> {
    counts(arguments).filter_map(check_count)
}

fn check_count(count: &Count) -> Option<TokenStream> {
    let Value::Constant(number) = &count.value else { return None };
    let most = i128::from(count.most);
    let fits = quote!(::core::matches!((#number) as ::core::primitive::i128, 1..=#most));
    Some(check(number.span(), &fits, &format!("`{}` takes {}", count.name, count.rule())))
}

pub fn config(arguments: &ConsumerArguments) -> TokenStream {
    let mut config = match arguments.orderings.first() {
        Some(ordering) => quote!(::eventbus::Config::#ordering()),
        None => quote!(<::eventbus::Config as ::core::default::Default>::default()),
    };
    let options = [
        arguments.retry_for.as_ref().map(|it| span(&it.value)).map(|it| quote!(.retry_for(#it))),
        arguments.fair.as_ref().map(|_| quote!(.fair())),
        arguments.retry_delay.as_ref().map(retry_delay).map(|it| quote!(.retry_delay(#it))),
        arguments.timeout.as_ref().map(span).map(|it| quote!(.timeout(#it))),
        arguments.hold.as_ref().map(|_| quote!(.on_exhausted(::eventbus::OnExhausted::Hold))),
        arguments
            .isolation
            .as_ref()
            .map(|it| &it.value)
            .map(|it| quote!(.isolation(::eventbus::Isolation::#it))),
        arguments.pattern.as_ref().map(|it| text(&it.value)).map(|it| quote!(.pattern(#it))),
        arguments.broadcast.then(|| quote!(.broadcast())),
        arguments.earliest.as_ref().map(|_| quote!(.start(::eventbus::Start::Earliest))),
        arguments.renamed_from.as_ref().map(text).map(|it| quote!(.renamed_from(#it))),
    ];
    config.extend(options.into_iter().flatten());
    let texts =
        [&arguments.rate, &arguments.rate_per_tenant, &arguments.rate_group].into_iter().flatten();
    let named = counts(arguments)
        .map(|it| (&it.name, count(it)))
        .chain(texts.map(|it| (&it.name, text(&it.value))));
    config.extend(named.map(|(name, value)| quote!(.#name(#value))));
    if let Some(key) = arguments.key.as_ref().map(|it| &it.value) {
        // Through a closure, the function's answer may borrow from the event.
        let text = quote!(::eventbus::__private::key_text(&#key(__event, __envelope)));
        config = quote!(__EVENTBUS_TAKES.key(#config, |__event, __envelope| #text));
    }
    config.extend(arguments.ignores.iter().map(text).map(|it| quote!(.ignores(#it))));
    match &arguments.filter {
        Some(keep) => quote!(__EVENTBUS_TAKES.filter(#config, #keep)),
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
        RetryDelay::Named(delay) => quote!(::eventbus::__private::retry_delay(#delay)),
    }
}

pub fn span(value: &Value<Duration>) -> TokenStream {
    match value {
        Value::Literal(span) => duration(*span),
        Value::Constant(span) => span.to_token_stream(),
    }
}

pub fn duration(duration: Duration) -> TokenStream {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#seconds, #nanos))
}

/// Keeps the items out of the user's namespace. Deprecating an event or a handler is not a use of it.
pub fn scoped(items: &TokenStream) -> TokenStream {
    quote! {
        #[allow(deprecated)]
        const _: () = { #items };
    }
}

/// A compile error at `span`, unless the constant `condition` holds.
pub fn check(span: Span, condition: &TokenStream, message: &str) -> TokenStream {
    let refusal = quote_spanned!(span=> ::core::panic!(#message));
    quote!(const _: () = if !(#condition) { #refusal };)
}

/// A span that errors show at `place`, but that lints and name resolution know to be the macro's.
fn generated(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

pub fn local(name: &str, place: Span) -> Ident {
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
