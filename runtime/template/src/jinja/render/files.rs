//! Templates as wholes: running one, and `include`, `import`, `extends` and blocks.

use std::sync::Arc;

use super::objects::{Blocks, Module};
use super::{Context, Output, Place, Render};
use crate::jinja::compile::Kind;
use crate::jinja::tree::{AssignTarget, Expr, FileUse, Function, Missing, Program, Visible};
use crate::rights::Reach;
use crate::{Conversion, Error, ErrorKind, Map, Origin, Result, TemplateFile, Text, Value, python};

/// What loading a file counts for in the budget, since its context is kept until the render ends.
const FILE_STEPS: u64 = 20;

impl Render<'_> {
    /// Runs a template, and then the one that it extends.
    pub(super) fn template(&mut self, program: &Arc<Program>, context: usize, output: &mut Output) -> Result<()> {
        self.in_template(program, context, |render| {
            let was_muted = output.is_muted;
            render.body(&program.root.body, output)?;
            output.is_muted = was_muted;
            match render.frames[render.current].extends.take() {
                Some(parent) => render.template(&parent, context, output),
                None => Ok(()),
            }
        })
    }

    /// Runs a template that does nothing but print the truth of `test`.
    pub(super) fn condition(&mut self, program: &Arc<Program>, test: &Expr) -> Result<bool> {
        self.in_template(program, 0, |render| render.load(&program.root.body).and_then(|()| render.truth(test)))
    }

    fn in_template<T>(
        &mut self,
        program: &Arc<Program>,
        context: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        for (kind, name, line) in &program.foreign {
            self.templar.check_plugin(*kind, name).map_err(|error| program.locate(error, *line))?;
        }
        self.cells.are_needed |= program.mutates;
        self.contexts[context].blocks.extend(program.blocks.iter().map(|block| (program.clone(), block.clone())));
        let place = Place { program: program.clone(), outer: self.current, context };
        self.in_frame(place, program.root.slots, |render| {
            render.supply_blocks(&program.root, 0)?;
            work(render)
        })
    }

    /// Fills in `self` and `super` for a template, or for the version of a block that comes after `skipped` others.
    fn supply_blocks(&mut self, function: &Function, skipped: usize) -> Result<()> {
        let wanted = [(function.own_blocks, None), (function.parent_block, Some((&function.name, skipped + 1)))];
        for (slot, block) in wanted {
            if let Some(slot) = slot {
                let blocks =
                    Blocks { closure: self.closure()?, block: block.map(|(name, skipped)| (name.clone(), skipped)) };
                self.store(slot, Some(Value::object(blocks)));
            }
        }
        Ok(())
    }

    pub(super) fn block(&mut self, name: &Text, skipped: usize, context: usize, output: &mut Output) -> Result<()> {
        let mut versions = self.contexts[context].blocks.iter().filter(|(_, block)| block.name == *name);
        let (program, block) = versions.nth(skipped).cloned().ok_or_else(|| {
            let parent = if skipped > 0 { "parent " } else { "" };
            Error::new(ErrorKind::Undefined, format!("there is no {parent}block called '{name}'"))
        })?;
        if block.required && skipped == 0 {
            return Err(Error::evaluation(format!("the required block '{name}' is not overridden")));
        }
        self.in_frame(Place { program, outer: self.current, context }, block.slots, |render| {
            render.supply_blocks(&block, skipped)?;
            render.body(&block.body, output).map(drop)
        })
    }

    pub(super) fn place_block(&mut self, name: &Text, visible: Option<&Visible>, output: &mut Output) -> Result<()> {
        let mut context = self.frame().place.context;
        if visible.is_some() {
            let blocks = self.contexts[context].blocks.clone();
            context = self.derive_context(visible)?;
            self.contexts[context].blocks = blocks;
        }
        self.block(name, 0, context, output)
    }

    /// A context with all that can be seen here, or with nothing but the global functions.
    fn derive_context(&mut self, visible: Option<&Visible>) -> Result<usize> {
        let mut context = Context { is_isolated: true, ..Context::default() };
        if let Some(visible) = visible {
            let own = &self.contexts[self.frame().place.context];
            let shared = own.variables.iter().map(|(name, value, _)| (name.clone(), value.clone()));
            let local = visible.iter().filter_map(|(name, slot)| Some((name.clone(), self.slot(*slot)?.clone())));
            context.inherited = own.inherited.iter().cloned().chain(shared).chain(local).collect();
            context.is_isolated = own.is_isolated;
        }
        self.templar.spend_on_memory(FILE_STEPS + 2 * context.inherited.len() as u64)?;
        self.contexts.push(context);
        Ok(self.contexts.len() - 1)
    }

    /// Loads the file that `name` gives, or the first that exists if it gives a list.
    fn open(&mut self, name: &Expr) -> Result<(Text, Arc<Program>)> {
        self.templar.require_rights("read other templates")?;
        let names = match self.value(name)? {
            Value::List(names) | Value::Tuple(names) => {
                names.iter().filter(|name| !name.is_undefined()).cloned().collect()
            }
            name => vec![name],
        };
        let program = &self.frame().place.program;
        let from = program.file.as_ref().map(|(path, source)| TemplateFile::new(path.clone(), source.clone()));
        let mut found = Err(Error::new(ErrorKind::File, "the list of templates to choose from is empty"));
        for name in names {
            let name = python::text(&name)?;
            found = self.templar.scope().template_file(&name, from.as_ref()).map(|file| (name, file));
            if !found.as_ref().is_err_and(|error| error.kind() == ErrorKind::File) {
                break;
            }
        }
        let (name, file) = found?;
        let program = file.program(self.templar.environment().settings(), Kind::Included, &program.syntax)?;
        self.templar.rights = self.templar.rights.max(file.source().origin());
        if self.templar.rights != Origin::Role {
            self.templar.reach = Reach::Public;
        }
        self.origin = self.origin.max(self.templar.rights);
        Ok((name, program))
    }

    pub(super) fn extend(&mut self, name: &Expr, output: &mut Output) -> Result<()> {
        let (_, parent) = self.open(name)?;
        output.is_muted = true;
        match self.frames[self.current].extends.replace(parent) {
            Some(_) => Err(Error::evaluation("a template can extend only one other")),
            None => Ok(()),
        }
    }

    pub(super) fn include(&mut self, file: &FileUse, missing: Missing, output: &mut Output) -> Result<()> {
        let (rights, reach) = (self.templar.rights, self.templar.reach);
        let program = match self.open(&file.name) {
            Err(error) if error.kind() == ErrorKind::File && missing == Missing::Ignore => return Ok(()),
            opened => opened?.1,
        };
        let context = self.derive_context(file.context.as_ref())?;
        // Jinja prints an included file even after `extends`.
        let was_muted = std::mem::take(&mut output.is_muted);
        let start = (self.volatile_statements > 0).then(|| output.start_volatile());
        self.template(&program, context, output)?;
        // It may have left a macro in a namespace, which must not run with more rights than it had.
        if !program.defines_macros {
            (self.templar.rights, self.templar.reach) = (rights, reach);
        }
        self.fetched.extend(start.map(|start| output.since(start)));
        output.is_muted = was_muted;
        Ok(())
    }

    fn module(&mut self, file: &FileUse) -> Result<Module> {
        let (name, program) = self.open(&file.name)?;
        let context = self.derive_context(file.context.as_ref())?;
        self.contexts[context].is_imported = true;
        let mut output = Output::default();
        self.template(&program, context, &mut output)?;
        let exported = self.contexts[context].variables.iter().filter(|(.., is_exported)| *is_exported);
        let exports = exported.map(|(name, value, _)| (name.clone(), value)).collect::<Map>().into();
        let printed = output.join(Conversion::Text, Origin::Role).to_text();
        Ok(Module { name, exports: self.templar.admit(exports)?, printed })
    }

    /// Sets a name that importers of this template do not get.
    fn assign_import(&mut self, target: &AssignTarget, value: Value) -> Result<()> {
        self.assign(target, value)?;
        let context = self.frame().place.context;
        if let (AssignTarget::Name(_, true), Some((.., is_exported))) =
            (target, self.contexts[context].variables.last_mut())
        {
            *is_exported = false;
        }
        Ok(())
    }

    pub(super) fn import(&mut self, file: &FileUse, target: &AssignTarget) -> Result<()> {
        let module = self.module(file)?;
        self.assign_import(target, Value::object(module))
    }

    pub(super) fn import_names(&mut self, file: &FileUse, names: &[(Text, AssignTarget)]) -> Result<()> {
        let module = self.module(file)?;
        names.iter().try_for_each(|(name, target)| {
            let absent = || Value::undefined(format!("the template '{}' does not export '{name}'", module.name));
            self.assign_import(target, module.exports.get(name).cloned().unwrap_or_else(absent))
        })
    }
}
