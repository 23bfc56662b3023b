//! Chooses tasks by `--tags` and `--skip-tags`.

use rolecall_template::{Result, Text, Value};

use super::scope::TaskScope;
use crate::model::listed;

impl TaskScope<'_> {
    /// Whether the run's tags select this task. Handlers ignore tags.
    pub(super) fn is_selected(&self) -> Result<bool> {
        let mut tags: Vec<Text> = Vec::new();
        for tag in self.at.inherited(|keywords| &keywords.tags) {
            tags.extend(listed(&self.template(tag)?).iter().map(Value::to_text));
        }
        let options = self.run.options;
        Ok(self.at.frame.is_handler || is_selected(&tags, &options.tags, &options.skip_tags))
    }
}

fn is_selected(tags: &[Text], only: &[String], skip: &[String]) -> bool {
    let has = |name: &str| tags.iter().any(|tag| **tag == *name) || (tags.is_empty() && name == "untagged");
    let is_tagged = !tags.is_empty();
    let is_wanted = |name: &str| match name {
        "all" => !has("never"),
        "tagged" => is_tagged && !has("never"),
        name => has(name),
    };
    let is_skipped = |name: &str| match name {
        "all" => !has("always"),
        "tagged" => is_tagged,
        name => has(name),
    };
    (has("always") || if only.is_empty() { is_wanted("all") } else { only.iter().any(|name| is_wanted(name)) })
        && !skip.iter().any(|name| is_skipped(name))
}
