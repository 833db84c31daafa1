//! Functions. One at the top of the script, such as `const run = cmd => …`, is followed wherever it is used. Any other is
//! followed where it is written.

use super::{NODE, Script, children, field};
use crate::{Reason, arguments::unknown};
use serde_json::Value;
use tree_sitter::Node;

impl<'a> Script<'a> {
    pub(super) fn find_helpers(&mut self, program: Node<'a>) {
        for statement in children(program) {
            let declared =
                if statement.kind() == "lexical_declaration" { children(statement) } else { vec![statement] };
            for node in declared {
                let function = match node.kind() {
                    "function_declaration" => Some(node),
                    "variable_declarator" => {
                        node.child_by_field_name("value").filter(|it| it.kind() == "arrow_function")
                    }
                    _ => None,
                };
                let name = node.child_by_field_name("name").filter(|name| name.kind() == "identifier");
                if let Some((name, function)) = name.zip(function) {
                    self.helpers.entry(self.text(name)).or_insert(function);
                    self.helper_ids.extend(self.helpers.get(self.text(name)).map(Node::id));
                }
            }
        }
    }

    /// The function at the top that this name stands for.
    pub(super) fn helper(&self, name: Node<'a>) -> Option<Node<'a>> {
        let name = self.text(name);
        self.helpers.get(name).copied().filter(|_| !self.scope.is_hidden(name))
    }

    /// It sees the names at the top, and not those around its use.
    pub(super) fn follow_helper(&mut self, function: Node<'a>, arguments: Vec<Value>) -> Result<Value, Reason> {
        let inner = self.scope.leave_to_top();
        self.budget.spend(NODE * inner.len())?;
        self.nested(|script| script.follow(function, arguments))?;
        self.scope.come_back(inner);
        Ok(unknown())
    }

    pub(super) fn definition(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        match node.child_by_field_name("name") {
            Some(name) if name.kind() == "identifier" => self.assigned(name)?,
            Some(name) => drop(self.visit(name)?),
            None => {}
        }
        if self.helper_ids.contains(&node.id()) { Ok(unknown()) } else { self.follow(node, Vec::new()) }
    }

    /// Parameters past the `arguments` are unknown.
    pub(super) fn follow(&mut self, function: Node<'a>, arguments: Vec<Value>) -> Result<Value, Reason> {
        let several = function.child_by_field_name("parameters").map(children);
        let parameters = several.unwrap_or_else(|| function.child_by_field_name("parameter").into_iter().collect());
        self.scoped(|script| {
            for &parameter in &parameters {
                script.names(parameter)?.into_iter().for_each(|name| script.scope.declare(name));
            }
            let mut arguments = arguments.into_iter();
            for parameter in parameters {
                script.bind(parameter, arguments.next().unwrap_or_else(unknown))?;
            }
            script.visit(field(function, "body")?)
        })
    }
}
