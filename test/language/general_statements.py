"""Statements that make, change and transform general tensors."""

import math
from dataclasses import replace

from language import general_grammar
from language.expressions import Unavailable, Variable
from language.general import Expression, GeneralExpressions

STRUCTURE = (
    *("real", "scalar", "empty", "large", "general view", "general rebinding", "general assign"),
    *("general vmap", "general grad", "general jvp"),
)
_MOST_SHIFTED = 24  # elements of a variable, as the oracle shifts each on its own
_MOST_EXAMPLES = 17


class GeneralStatements(GeneralExpressions):
    def _subject(self, scope, dtype=None):
        variables = [v for v in scope.variables if v.type and dtype in (None, v.type.dtype)]
        if variables and self.chance(0.7):
            variable = self.pick(variables)
            return Expression(variable.text, variable.type, True)
        type_ = self.any_type(dtype)
        return Expression(self.operand(type_, replace(scope, variables=[])), type_, True)

    def _named(self, x, scope, can_rebind=True, can_write=True):
        name = self.name("g")
        return self._declared(name, f"{name} = {x.text}", x, scope, can_rebind, can_write)

    def _declared(self, name, statement, x, scope, can_rebind=True, can_write=True):
        line = self.fill(statement, scope, 0)
        self.declare(name, x.type)
        if scope.depth:  # the variable ends with its block, and so leaves a trace now
            line += self.fill(f"\n$varV += {self.digest(x._replace(text=name))}", scope, 0)
        scope.variables.append(Variable(name, "G", can_rebind, can_write, x.type))
        return line

    def general_declaration(self, scope):
        subject = self._subject(scope)
        result = self.chain(subject, scope)
        if not result.is_view:
            return self._named(result, scope, self.chance(0.7))
        # As for the other kinds, a tensor with named views is not rebound.
        bases = [v for v in scope.variables if v.text == subject.text]
        if any(base.can_rebind for base in bases):
            raise Unavailable
        self.features.add("general view")
        return self._named(result, scope, False, any(base.can_write for base in bases))

    def general_control(self, scope):
        x, name = self._subject(scope), self.name("g")
        table = general_grammar.CONTROL[x.type.family]
        return self._declared(name, self.filled(table, x, scope, self.checked, name), x, scope)

    def general_change(self, scope):
        if scope.has_effects and self.chance(0.12):
            return self._assignment(scope)
        variable = self.pick([v for v in scope.variables if v.type and v.can_write])
        x = Expression(variable.text, variable.type)
        if variable.can_rebind and self.chance(0.5):
            self.features.add("general rebinding")
            line = f"{x.text} = {self.chain(x, scope, keeps_type=True).text}"
        else:
            if self.chance(0.3):
                x = self.viewed(x, scope)
            line = self.filled(general_grammar.WRITES[x.type.family], x, scope, self.checked)
        return self.fill(line, scope, 0)

    def _assignment(self, scope):
        name, type_ = self.pick([(x.parameter, x.type) for x in self.inputs if x.is_free])
        value = self.chain(Expression(f"net.{name}", type_), scope, keeps_type=True)
        self.features.add("general assign")
        return self.fill(f"ops.assign(net.{name}, {value.text})", scope, 0)

    def general_transform(self, scope):
        transform = self.pick(["vmap", *["grad", "jvp"] * (scope.order > 0)])
        x = self._subject(scope, None if transform == "vmap" else "real")
        name, (dtype, shape) = self.name("u"), x.type
        if transform == "vmap":
            axis = self.pick([at for at, size in enumerate(shape) if 0 < size <= _MOST_EXAMPLES])
            shape = shape[:axis] + shape[axis + 1 :]
        self.declare(name, inner_type := x.type._replace(shape=shape))
        body = self.chain(Expression(name, inner_type), scope)
        if transform == "vmap":
            text = f"vmap(lambda {name}: {body.text}, {axis})({x.text})"
            type_ = body.type._replace(shape=(x.type.shape[axis], *body.type.shape))
        elif transform == "grad" and math.prod(shape) <= _MOST_SHIFTED:
            text, type_ = f"grad(lambda {name}: {self.digest(body)})({x.text} * 1)", x.type
        elif transform == "jvp" and body.type.dtype == dtype:
            tangent, type_ = self.operand(x.type, scope), body.type
            text = f"jvp(lambda {name}: {body.text}, {x.text} * 1, {tangent})[1]"
        else:
            raise Unavailable
        self.features.add(f"general {transform}")
        return self._named(Expression(text, type_), scope)
