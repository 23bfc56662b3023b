//! The arguments of a filter, test, method or function, bound to its parameters as Python binds them.

use crate::{Error, Result, Templar, Text, Value};

/// One call from a template. A filter's or test's subject is not among the arguments.
pub struct Call<'a> {
    /// The name that was called, for messages.
    pub name: &'a str,
    /// The positional arguments.
    pub positional: &'a [Value],
    /// The keyword arguments.
    pub keywords: &'a [(Text, Value)],
    /// The templar that makes the call.
    pub templar: &'a Templar<'a>,
}

impl<'a> Call<'a> {
    /// Matches the arguments to `parameters`. Too many, unknown or repeated ones are an error.
    pub fn bind<const N: usize>(&self, parameters: [&str; N]) -> Result<[Option<&'a Value>; N]> {
        let name = self.name;
        if self.positional.len() > N {
            return Err(Error::evaluation(format!(
                "{name} takes at most {N} arguments, not {}",
                self.positional.len()
            )));
        }
        let mut bound = std::array::from_fn(|index| self.positional.get(index));
        for (keyword, value) in self.keywords {
            let Some(index) = parameters.iter().position(|parameter| *parameter == keyword.as_str()) else {
                let hint = crate::did_you_mean(keyword, parameters);
                return Err(Error::evaluation(format!("{name} got an unexpected keyword argument '{keyword}'{hint}")));
            };
            if bound[index].replace(value).is_some() {
                return Err(Error::evaluation(format!("{name} got multiple values for argument '{keyword}'")));
            }
        }
        Ok(bound)
    }

    /// A bound argument that must be there, and be defined.
    pub fn require(&self, parameter: &str, argument: Option<&'a Value>) -> Result<&'a Value> {
        argument
            .ok_or_else(|| Error::evaluation(format!("{} is missing its argument '{parameter}'", self.name)))?
            .defined()
    }

    /// The values of all arguments.
    pub(crate) fn values(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.positional.iter().chain(self.keywords.iter().map(|(_, value)| value))
    }

    /// The least trusted origin among the arguments.
    pub(crate) fn origin(&self) -> crate::Origin {
        self.values().map(Value::origin).max().unwrap_or(crate::Origin::Role)
    }

    /// One keyword argument, for callees that take any number of arguments.
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.keywords.iter().find(|(keyword, _)| keyword.as_str() == name).map(|(_, value)| value)
    }
}
