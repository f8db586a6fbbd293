"""A seed's program: text that defines `main`, and an `entry` that transforms and calls it."""

import ast
import textwrap
from dataclasses import dataclass, replace

from language import general_grammar, grammar
from language.expressions import Function, Scope, Unavailable, Variable
from language.general import Expression, Input
from language.general_statements import STRUCTURE, GeneralStatements

COUNTER = "steps"  # the stem of the variables that make a `while` end
_DEEPEST = 3
_STEMS = {"S": "s", "V": "v", "M": "a", "I": "c", "K": "k", "T": "t", "A": "total"}
_INITIAL = {"K": "$D", "T": "$F", "A": "0.5"}
_SUMMANDS = {"V": "({} * $V).sum()", "M": "ops.sin({}).sum()", "I": "$S * {}"}

_LOOPS = {
    "for over a range": [("range(2)", "K"), ("range(3, 0, -2)", "K")],
    "for over a run-time range": [("range($I % 4)", "K"), ("range($K % 3, $I % 4 + 1)", "K")],
    "for over a list": [("[$newV, $newV]", "V"), ("($F, $F)", "T")],
    "for over a tensor": [("$newM", "V"), ("$newV[:2]", "S")],
}
_WHILES = {
    "while": ["while {0} < 3 and $C:\n    {0} += 1", "while {0} < $I % 4:\n    {0} += 1"],
    "while True": ["while True:\n    {0} += 1\n    if {0} > $I % 4:\n        break"],
    "long range with a break": ["for {0} in range(50):\n    if {0} > $I % 3:\n        break"],
}
_CONTAINERS = {
    "dict": [("{'u': $newV, 'k': $D}", {"['u']": "V", "['k']": "K"})],
    "list": [("[$newV, $newS]", {"[0]": "V", "[-1]": "S"})],
    "tuple": [("($newV, $T)", {"[0]": "V", "[1]": "T"})],
}
_COMPREHENSIONS = {
    "comprehension": [
        ("ops.stack([$S for {} in range(3)])", "K"),
        ("sum([$newV for {} in $M])", "V"),
        ("sum($newV for {} in (0.5, $T))", "T"),
    ]
}
_STRUCTURE = (
    *("if", "elif", "else", "break", "continue", "early return", "loop else", "named view"),
    *("write through a view", "set in both arms", "lambda", "helper", "closure", "nonlocal"),
    *("alias", "real is float32", "real is float64", "jit", "Cell in GRAPH_MODE"),
    *("sparse step", "lookup", *grammar.OPTIMIZERS, *grammar.DTYPES, *STRUCTURE),
)
FEATURES = frozenset(_STRUCTURE).union(
    *(_LOOPS, _WHILES, _CONTAINERS, _COMPREHENSIONS),
    *(grammar.REBINDINGS, grammar.WRITES, grammar.EFFECTS, grammar.ENTRIES),
    general_grammar.VIEWS,
    *(
        table
        for tables in (
            *(grammar.NEW, grammar.SHARED, grammar.CALLS, grammar.DERIVATIVES),
            *(general_grammar.KEEPING, general_grammar.CHANGING),
            *(general_grammar.WRITES, general_grammar.CONTROL),
        )
        for table in tables.values()
    ),
)


@dataclass(frozen=True)
class Program:
    seed: int
    source: str
    features: frozenset[str]
    dtype: str
    is_cell: bool
    inputs: tuple[Input, ...] = ()  # beside those that every program has


def generate(seed):
    return _Generator(seed).program(seed)


def _suite(header, lines):
    return header + "\n" + textwrap.indent("\n".join(lines), "    ")


def _read_only(variables):
    return [replace(v, can_rebind=False, can_write=False) for v in variables]


class _Generator(GeneralStatements):
    def program(self, seed):
        # Short programs find most faults, and take the least time to compile.
        self.budget = self.pick([1, 1, 1, 2, 2, 2, 3, 3, 4, 5, self.random.randint(6, 12)])
        self.helpers, self.generality = [], self.pick([0, 5, 15, 15, 50])
        entry = self.pick([*grammar.ENTRIES, *["plain entry"] * 6, "grad of arguments"])
        order, has_effects, bodies = grammar.ENTRIES[entry]
        body = self.pick(bodies)
        self._choose_optimizer(entry == "training step")
        self.parameters = [Variable("net.w", "V"), Variable("net.p", "M")]
        arguments = [Variable("x", "V", can_write=True), Variable("m", "M", can_write=True)]
        variables = [*self.parameters, *arguments, Variable("n", "I"), Variable("idx", "J")]
        scope = Scope(variables, [], 2 - order, has_effects, "$newS, $newV")
        # An entry that passes the other results on can take general tensors as they are.
        shows_general = not order or "True" in body
        header, declarations = "def main(x, m, n, idx, data):", min(self.budget, 3)
        main = self._function_text(header, scope, declarations, 99, shows_general)
        parts = [*self.helpers, main, _suite("def entry(x, m, n, idx, *data):", [body])]
        if self.features & {"sparse step", "lookup"} or self.is_trained:
            settings = grammar.OPTIMIZERS[self.optimizer]
            parts += [
                f"net.optimizer = nn.{self.optimizer}([net.table], learning_rate=0.25, {settings})"
            ]
            self.features.add(self.optimizer)
        source = ast.unparse(ast.parse("\n".join(parts))) + "\n"
        dtype = "float32" if self.chance(0.3) else "float64"
        is_cell = self.chance(0.3)
        self.features |= {entry, f"real is {dtype}", "Cell in GRAPH_MODE" if is_cell else "jit"}
        return Program(seed, source, frozenset(self.features), dtype, is_cell, tuple(self.inputs))

    def _choose_optimizer(self, is_trained):
        self.optimizer, self.lookups = self.pick(list(grammar.OPTIMIZERS)), grammar.NEW["R"]
        if self.optimizer == "LazyAdam":  # which is lazy only where a gradient is rows
            self.lookups = {"sparse lookup": self.lookups["sparse lookup"]}
        self.sparsity = 20 if is_trained else self.pick([0, 0, 0, 8])
        self.is_trained = is_trained

    def _function_text(self, header, scope, declarations, length, shows_general=False):
        inherited = len(scope.variables)
        kinds = ["V", *self.random.sample("SMIKKTA", declarations - 1)] if declarations else []
        lines = [self._declaration(scope, kind) for kind in kinds]
        lines += self._block(scope, length)
        # Whatever the function computed reaches its result.
        own = scope.variables[inherited:]
        has_one_return = "early return" not in self.features
        shown = [v for v in own if v.type and shows_general and has_one_return]
        summands = [self._summand(v) for v in own if v not in shown]
        result = " + ".join([scope.returns.replace("new", "", 1).split(",")[0], *summands])
        result += "" if summands else " * $F"
        results = [result, *scope.returns.split(",")[1:], *(v.text for v in shown)]
        return _suite(header, [*lines, self.fill(f"return {', '.join(results)}", scope, 0)])

    def _summand(self, variable):
        if variable.type:
            return self.digest(Expression(variable.text, variable.type))
        return _SUMMANDS.get(variable.kind, "{}").format(variable.text)

    def _declaration(self, scope, kind):
        name = self.name(_STEMS[kind])
        line = f"{name} = {self.fill(_INITIAL.get(kind, f'$new{kind}'), scope, 0)}"
        scope.variables.append(Variable(name, kind, True, kind in "SVM"))
        return line

    def _block(self, scope, length=None):
        lines = []
        for _ in range(length or self.pick([1, 1, 2, 2, 3])):
            lines.append(self._statement(scope))
            if self.budget <= 0:
                break
        return lines

    def _statement(self, scope):
        self.budget -= 1
        nesting = (scope.depth < _DEEPEST and self.budget >= 0) / (1 + scope.depth / 2)
        weights = {
            lambda scope: self.one_of(grammar.REBINDINGS, scope): 5,
            lambda scope: self.one_of(grammar.WRITES, scope): 4,
            lambda scope: self.one_of(grammar.EFFECTS, scope): 2.5 * scope.has_effects,
            self._if: 5 * nesting,
            self._for: 2.5 * nesting,
            self._while: 2 * nesting,
            self._call: 3 * nesting,
            self._closure: 0.8 * nesting,
            self._guarded_jump: 4 if scope.in_loop else 0.7,
            self._view: 1.5 * nesting,
            self._container: nesting,
            self._comprehension: 0.4,
            self._set_in_both_arms: 0.4,
            self._alias: 0.1,
            self.general_declaration: self.generality * (1 if scope.depth else 1.5),
            self.general_change: self.generality * (2 if scope.depth else 0.7),
            self.general_control: self.generality * 0.4,
            self.general_transform: self.generality * 0.3,
            self._lookup: self.sparsity * (1 if self.is_trained else 0.2),
            self._sparse_step: self.sparsity * (scope.has_effects and scope.order > 0),
        }
        while True:
            (make,) = self.random.choices(list(weights), list(weights.values()))
            before = set(self.features)
            try:
                return make(scope)
            except Unavailable:
                self.features = before

    def _lookup(self, scope):
        self.features.add("lookup")
        return self.fill("$varV += ops.sin($R @ $V)", scope, 0)

    def _sparse_step(self, scope):
        weights = self.name("weights")
        loss = self.pick(grammar.LOSSES).format(weights)
        step = f"net.optimizer(grad(lambda: {loss}, None, (net.table,))())"
        self.features.add("sparse step")
        return self.fill(f"{weights} = $V + $F\n{step}", scope, 0)

    def _jump(self, scope):
        jump = self.pick(["break", "continue"] * 2 * scope.in_loop + ["early return"])
        self.features.add(jump)
        return self.fill(f"return {scope.returns}", scope) if jump == "early return" else jump

    def _guarded_jump(self, scope):
        return _suite(self.fill("if $C:", scope), [self._jump(scope)])

    def _if(self, scope):
        arms = ["if $C:"] + ["elif $C:"] * self.chance(0.2) + ["else:"] * self.chance(0.45)
        suites = []
        for header in arms:
            self.features.add(header.split()[0].rstrip(":"))
            inner = scope.inner()
            lines = self._block(inner)
            if self.chance(0.35 if scope.in_loop else 0.12):
                lines.append(self._jump(inner))
            suites.append(_suite(self.fill(header, scope, self.pick([1, 1, 2])), lines))
        return "\n".join(suites)

    def _set_in_both_arms(self, scope):
        name = self.name("v")
        text = self.fill(f"if $C:\n    {name} = $newV\nelse:\n    {name} = $newV", scope)
        scope.variables.append(Variable(name, "V", True, True))
        self.features.add("set in both arms")
        return text

    def _loop(self, header, scope, *variables):
        text = _suite(header, self._block(scope.inner(*variables, in_loop=True)))
        if self.chance(0.2):
            self.features.add("loop else")
            text += "\n" + _suite("else:", self._block(scope.inner(), 1))
        return text

    def _for(self, scope):
        def make(choice):
            iterable, kind = choice
            item = Variable(self.name("item"), kind, can_write=kind == "V")
            return self._loop(self.fill(f"for {item.text} in {iterable}:", scope, 0), scope, item)

        return self.attempt(_LOOPS, make)

    def _while(self, scope):
        counter = self.name(COUNTER)
        header = self.attempt(_WHILES, lambda template: self.fill(template.format(counter), scope))
        return f"{counter} = 0\n" * header.startswith("while") + self._loop(header, scope)

    def _view(self, scope):
        kind, name = self.pick("VVMS"), self.name("view")
        fixed = replace(scope, variables=[v for v in scope.variables if not v.can_rebind])
        fixed.variables += [v for v in scope.variables if v.kind in "KT"]
        line = f"{name} = {self.one_of({'named view': grammar.VIEWS[kind]}, fixed, 0)}"
        scope.variables.append(Variable(name, kind, can_write=True))
        return f"{line}\n{self.one_of(grammar.WRITES, scope)}"

    def _alias(self, scope):
        """Rare, since a later write may leave no choice but to run eagerly."""
        return self.one_of({"alias": ["$varV = $placeV"]}, scope)

    def _container(self, scope):
        def make(choice):
            (template, items), name = choice, self.name("box")
            line = f"{name} = {self.fill(template, scope, 0)}"
            for key, kind in items.items():
                scope.variables.append(Variable(name + key, kind, template[0] != "(", kind == "V"))
            return line

        return self.attempt(_CONTAINERS, make)

    def _comprehension(self, scope):
        def make(choice):
            template, kind = choice
            item = Variable(self.name("item"), kind)
            element, _, source = template.format(item.text).partition(" for ")
            value = f"{self.fill(element, scope.inner(item))} for {self.fill(source, scope, 0)}"
            return f"{self.fill('$varV', scope)} = {value}"

        return self.attempt(_COMPREHENSIONS, make)

    def _call(self, scope):
        """Defines a function of a vector, and uses it, often through a transform."""
        kind, name, argument = self.pick("SV"), self.name("f"), self.name("u")
        is_differentiated = scope.order > 0 and self.chance(0.5)
        order = self.random.randint(0, scope.order - is_differentiated)
        has_effects = scope.has_effects and self.chance(0.4)
        style = self.pick(["helper", "helper", "closure", "lambda"])
        outer = _read_only(scope.variables)
        parameters, extra = argument, ""
        if style == "helper":
            outer = [*self.parameters, Variable("n", "I"), Variable("idx", "J")]
            parameters = f"n, idx, data, {argument}"
            extra = f"{name} = lambda u: {name}_of(n, idx, data, u)"
        variables = [*outer, Variable(argument, "V", can_write=True)]
        inner = Scope(variables, [], order, has_effects, f"$new{kind}", depth=scope.depth + 1)
        if style == "lambda":
            definition = f"{name} = lambda {argument}: {self.fill(inner.returns, inner, 2)}"
        else:
            header = f"def {name}{'_of' * bool(extra)}({parameters}):"
            definition = self._function_text(header, inner, self.pick([1, 2]), None)
        caller = scope.inner(functions=[Function(name, kind, order, has_effects)])
        tables = grammar.DERIVATIVES if is_differentiated else grammar.CALLS
        result = self.name("got")
        for target in self.random.sample(list(tables), len(tables)):
            try:
                value = self.one_of(tables[target], caller, 0)
            except Unavailable:
                continue
            self.features.add(style)
            self.helpers += [definition] * bool(extra)
            use = f"{result} = {value}\n" + self._absorb(result, target, scope)
            return f"{extra or definition}\n{use}"
        raise Unavailable

    def _absorb(self, name, kind, scope):
        value = f"{name}.sum(axis=0)" if kind == "M" else name
        return self.fill(f"$varV += ops.tanh({value})", scope)

    def _closure(self, scope):
        """A function that changes the variables around it, called once or under a condition."""
        name = self.name("update")
        names = [v.text for v in scope.variables if v.can_rebind and v.text.isidentifier()]
        inner = scope.inner(returns="None", in_loop=False)
        lines = [f"nonlocal {', '.join(names)}", *self._block(inner)]
        self.features.add("nonlocal")
        call = self.pick([f"{name}()", f"if $C:\n    {name}()"])
        return f"{_suite(f'def {name}():', lines)}\n{self.fill(call, scope)}"
