//! What trial shows of an enum: its aliases, and whether unknown variants are read.

use serde_json::Value;

use super::Trial;
use super::site::Site;
use crate::contracts::contract::sample::variant;
use crate::contracts::contract::shape::{Enum, Other};

const UNKNOWN: &str = "a variant that no enum has";

impl Trial<'_> {
    pub(super) fn choice(&mut self, choice: &Enum, site: &Site<'_>) -> Enum {
        let mut learned = choice.clone();
        let mut contents = vec![None];
        for (name, own) in &mut learned.variants {
            let Some(holds) = &mut own.holds else { continue };
            let content = self.sampler.sample(holds);
            if !contents.contains(&content) {
                contents.push(content);
            }
            let place = |held| variant(choice, name, Some(held));
            let step = choice.tag.is_none().then_some(name as _);
            *holds = self.visit(holds, &site.inner(site.path.variant(name), step, &place));
        }

        if !self.is_of_reading() {
            return learned;
        }
        let read_as = |name: &str, content: &Option<Value>| {
            name_in(choice, &site.echo(variant(choice, name, content.clone()))?)
        };
        learned.other = read_as(UNKNOWN, &None).map(|variant| {
            let all_read = contents.iter().all(|content| read_as(UNKNOWN, content).is_some());
            Other { variant, ignores_data: contents.len() > 1 && all_read }
        });
        let other = learned.other.as_ref().map(|other| &other.variant);
        for alias in self.candidates(variant(choice, UNKNOWN, None), site) {
            if !choice.variants.contains_key(&alias)
                && let Some(name) = contents.iter().find_map(|content| read_as(&alias, content))
                && Some(&name) != other
                && let Some(aliased) = learned.variants.get_mut(&name)
            {
                aliased.aliases.insert(alias);
            }
        }
        learned
    }
}

/// The variant that `json` is.
fn name_in(choice: &Enum, json: &Value) -> Option<String> {
    let is_it = |name: &&String| match &choice.tag {
        Some(tag) => json.get(tag).is_some_and(|it| it == *name),
        None => json == *name || json.get(name).is_some(),
    };
    choice.variants.keys().find(is_it).cloned()
}
