//! The filters and tests that Ansible and its stock collections add to Jinja's own.

pub(crate) mod arguments;
mod digests;
mod formats;
mod integer_set;
mod lists;
mod logic;
mod mappings;
mod numbers;
pub mod password;
pub mod paths;
mod patterns;
mod random;
mod sets;
mod time;
mod urls;
mod versions;
mod words;

pub use digests::config_hash;
pub use mappings::{ListMerge, merge};
pub use random::Random;
pub use time::now;
pub use words::shell_quote;

use crate::{Call, Error, Result, Value};

/// The most values that one filter may make. The API server takes no object of more than about 3 MB.
const MAX_ITEMS: usize = 2_000_000;

/// A filter, or a test, which answers with a boolean.
pub type Function = fn(&Value, &Call<'_>) -> Result<Value>;

/// One native filter or test.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The collection that it belongs to, such as `ansible.builtin`. It also answers to its short name.
    pub collection: &'static str,
    /// Its short name.
    pub name: &'static str,
    /// What it does. The subject and the arguments may be undefined.
    pub function: Function,
    /// Whether its result follows from its arguments alone: no clock, randomness or file system.
    pub pure: bool,
    /// Whether it looks at the file system or the environment, which text from a spec may not do.
    pub reads_host: bool,
}

impl Builtin {
    const fn new(name: &'static str, function: Function) -> Self {
        Self { collection: "ansible.builtin", name, function, pure: true, reads_host: false }
    }

    const fn of(self, collection: &'static str) -> Self {
        Self { collection, ..self }
    }

    const fn impure(self) -> Self {
        Self { pure: false, ..self }
    }

    const fn on_host(self) -> Self {
        Self { reads_host: true, ..self.impure() }
    }
}

const JSON_QUERY: Builtin = Builtin::new("json_query", |data, call| {
    crate::jmespath::search(arguments::text(arguments::only(call, "expr")?)?, data.defined()?)
})
.of("community.general");

/// Every filter here. Each beats one of Jinja's with the same name.
pub fn filters() -> Vec<Builtin> {
    [
        digests::FILTERS,
        formats::FILTERS,
        lists::FILTERS,
        logic::FILTERS,
        mappings::FILTERS,
        numbers::FILTERS,
        password::FILTERS,
        paths::FILTERS,
        patterns::FILTERS,
        random::FILTERS,
        sets::FILTERS,
        time::FILTERS,
        urls::FILTERS,
        words::FILTERS,
        &[JSON_QUERY],
    ]
    .concat()
}

/// Every test here.
pub fn tests() -> Vec<Builtin> {
    [logic::TESTS, paths::TESTS, patterns::TESTS, sets::TESTS, urls::TESTS, versions::TESTS].concat()
}

pub(crate) fn check_item_count(count: usize) -> Result<()> {
    if count > MAX_ITEMS {
        return Err(Error::limit(format!("the result would hold more than the limit of {MAX_ITEMS} values")));
    }
    Ok(())
}

/// Opens `value` if it is `!vault` text; `None` if it is anything else.
pub fn open_vaulted(value: &Value, passwords: &[Vec<u8>]) -> Option<Result<Value>> {
    value.downcast::<crate::objects::Vaulted>().map(|vaulted| vaulted.open(passwords))
}
