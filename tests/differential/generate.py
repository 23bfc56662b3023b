"""Random templates and YAML documents, the same for the same seed."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

VARIABLES: dict[str, Any] = {
    "num": 5,
    "neg": -7,
    "flt": 2.5,
    "big": 2**70,
    "yes": True,
    "nil": None,
    "word": "hello",
    "phrase": " the Quick-brown  fox's <den> & co. ",
    "lines": "one\n\n  two\r\nthree\n",
    "uni": "Zoë ß 日本",
    "numtext": "42",
    "listtext": "[1, 'a', null]",
    "nums": [3, 1, 2, 1],
    "words": ["pear", "Apple", "fig", "apple"],
    "mixed": [1, "a", None, True, 2.5, [1], {"k": 1}],
    "empty": [],
    "conf": {"name": "web", "port": 80, "tls": False, "items": [1], "sub": {"a": None}},
    "pods": [{"name": "b", "cpu": 2, "tags": ["x"]}, {"name": "a", "cpu": 1}, {"name": "A", "cpu": 2}],
    "lazy": "{{ num + 1 }}",
    "lazylist": "{{ nums | sort }}",
    "lazyjson": "{{ conf | to_json }}",
    "broken": "{{ nowhere }}",
}

# Each rule lists its forms, split at `;;`. `$x` stands for the rule x. The forms of LEAVES end the recursion.
LEAVES = {
    "I": "0 ;; 1 ;; 2 ;; 3 ;; 7 ;; 12 ;; -1 ;; -3 ;; num ;; neg",
    "N": "$I ;; $I ;; flt ;; 0.5 ;; 1.0 ;; 2.675 ;; 1e16 ;; 1e-5 ;; 1234567.891 ;; -0.0 ;; big ;; yes ;; 0x1F",
    "S": r"""word ;; phrase ;; lines ;; uni ;; numtext ;; listtext ;; lazy ;; lazyjson ;; '' ;; 'a' ;; 'l' ;; ' ' ;; ','
        ;; "it's" ;; 'a\nb' ;; '1_0' ;; ' 1.5e3 ' ;; '0x1f' ;; '-08' ;; 'True' ;; '{}' ;; 'see www.a.com (x@y.org).'""",
    "L": "nums ;; words ;; mixed ;; empty ;; lazylist ;; pods ;; [] ;; range(4)",
    "M": "conf ;; conf.sub ;; pods[0] ;; {} ;; {'b': 2, 'A': 1}",
    "B": "true ;; false ;; yes",
    "A": "$N ;; $S ;; $L ;; $M ;; $B ;; none ;; nil ;; $N ;; $S ;; $L ;; nowhere ;; broken ;; conf.absent",
    "K": "'name' ;; 'cpu' ;; 'tags' ;; 'tags.0' ;; 'port'",
    "F": "> ;; <8 ;; *^9 ;; 08 ;; +d ;; ,.2f ;; 012,.1f ;; .3 ;; .2e ;; g ;; .0% ;; #x ;; _b ;; =+7 ;; #.3g ;; 5s",
    "P": "s ;; r ;; d ;; 5d ;; -5s ;; 05d ;; +.2f ;; e ;; g ;; #x ;; .3s ;; 010.3f ;; .0f ;; .3d ;; a ;; G",
    "O": "+ ;; - ;; * ;; / ;; // ;; %",
    "C": "== ;; != ;; < ;; <= ;; > ;; >= ;; in ;; not in",
    "Q": """defined ;; undefined ;; none ;; string ;; number ;; integer ;; float ;; boolean ;; mapping ;; sequence
        ;; iterable ;; callable ;; odd ;; even ;; lower ;; upper ;; true ;; false ;; escaped ;; truthy""",
    "G": """abs ;; capitalize ;; first ;; last ;; float ;; int ;; length ;; list ;; lower ;; max ;; min ;; string ;; sum
        ;; sort ;; trim ;; title ;; reverse ;; round ;; join ;; items ;; dictsort ;; wordcount ;; indent ;; tojson
        ;; urlencode ;; e ;; bool ;; to_json ;; unique ;; flatten ;; dict2items ;; quote ;; b64encode""",
    "W": " ;;  ;; - ;; +",
    "D": "a ;; \\n ;; \\s\\s ;; \\n\\s\\sb\\n ;; [ ;; ] ;; , ;; 1 ;; ' ;; \\s#c\\n ;; True",
    "T": "$D ;; {{ x }} ;; {{ $A }} ;; {{ loop.index | default }} ;; {% set x = $A %} ;; {#$W c $W#}",
}
BRANCHES = {
    "I": "($L | length) ;; ($S | length) ;; ($S | int) ;; $S.find($S) ;; $S.count($S, $I) ;; $S.rfind($S, $I, $I)",
    "N": """($N $O $N) ;; $N $O $N $O $N ;; -$N ;; +$N ;; ($N ** 2) ;; (2 ** -3) ;; ($N | round($I)) ;; ($A | float)
        ;; ($N | round(1, 'ceil')) ;; ($A | int(7)) ;; ($S | int(base=16)) ;; (pods | sum(attribute=$K))""",
    "S": """($A ~ $A) ;; ($S + $S) ;; ($S * 2) ;; $S[$I:$I] ;; $S[::$I] ;; $S.strip($S) ;; $S.title() ;; $S.swapcase()
        ;; $S.replace($S, $S, $I) ;; $S.center($I, '*') ;; $S.zfill($I) ;; $S.join($L) ;; $S.expandtabs($I)
        ;; '{:$F}'.format($N) ;; '{0!r:$F}|{k}'.format($A, k=$A) ;; ('%$P' % $N) ;; ('%$P|%s' % ($A, $A))
        ;; ($L | join($S)) ;; ($S | indent($I, $B, $B)) ;; ($S | truncate($I, $B, '.', 0)) ;; ($S | wordwrap($I, $B))
        ;; ($S | center($I)) ;; ($S | striptags) ;; ($S | urlize) ;; ($N | filesizeformat($B)) ;; ($M | xmlattr)
        ;; ($A | string) ;; ($S | replace($A, $A)) ;; ([$N, $S, pods, phrase * 3] | pprint) ;; $S.removeprefix($S)""",
    "L": """[$A, $A] ;; ($A, $A) ;; ($L + $L) ;; $L[$I:] ;; $L[$I:$I:$I] ;; $S.split() ;; $S.split($S, $I)
        ;; $S.rsplit(none, $I) ;; $S.splitlines($B) ;; $S.rpartition($S) ;; $M.keys() ;; $M.items() ;; $M.values()
        ;; range($I, $I, $I) ;; ($L | map('$G')) ;; ($L | select('$Q')) ;; ($L | reject('>', $A)) ;; ($L | select)
        ;; (pods | map(attribute=$K, default=$A)) ;; (pods | selectattr($K, '$Q')) ;; (pods | groupby($K, 0))
        ;; (pods | sort($B, $B, $K)) ;; ($L | sort(reverse=$B)) ;; ($L | batch($I, $A)) ;; ($L | slice($I, $A))
        ;; ($M | dictsort($B, 'value')) ;; ($L | zip($L)) ;; ($S | list)""",
    "M": "{$K: $A, $I: $A} ;; dict($M, k=$A) ;; dict($L | zip($L)) ;; ($M | combine($M)) ;; $M.copy()",
    "B": """($A $C $A) ;; ($N $C $N $C $N) ;; ($S $C $S) ;; (not $A) ;; ($A is $Q) ;; ($A is not $Q) ;; $S.isdigit()
        ;; $S.startswith($S, $I) ;; $S.istitle() ;; ($N is divisibleby 3) ;; ($A is in($L))""",
    "A": """($A | $G) ;; ($A | $G) ;; ($A | $G) ;; ($A if $A else $A) ;; ($A if $B) ;; ($A or $A) ;; ($A and $A)
        ;; ($A | default($A, $B)) ;; $L[$I] ;; ($A)[$K] ;; $M.get($K, $A) ;; ($A $O $A) ;; ($A).name ;; $S ;; $N""",
    "T": """$T$T ;; $T$T$T ;; {%$W if $B $W%}$T{%$W else $W%}$T{% endif $W%} ;; {% if $B: %}$T{% elif $A %}$T{% endif %}
        ;; {%$W for x in $L $W%}$T{%$W endfor %} ;; {% for x in $L if x %}$T{{ loop.last }}{% else %}$T{% endfor %}
        ;; {% set x %}$T{% endset %}{{ [x] }} ;; {% filter $G %}$T{% endfilter %} ;; {% with x = $A %}$T{% endwith %}
        ;; {% macro m(x=$A) %}$T{{ varargs }}{% endmacro %}$T{{ m() }}{{ m($A, 1) }} ;; {% raw %}$D{{$D{%$W endraw %}
        ;; {% set l = $L | list %}{% set x = l %}{{ x.append($A) }}$T{{ l }} ;; {{- $A -}} ;; {% print $A, $A %}
        ;; {% set m = $M %}{% for x in $L %}{{ m.setdefault('k', []).append(x) }}{% endfor %}{{ m }}
        ;; {% for x in pods | selectattr('cpu', 'eq', $I) %}{{ x.update(k=$A) }}{% endfor %}{{ pods }}
        ;; {% set n = namespace(v=$A) %}{% for x in $L %}{% set n.v = n.v ~ x %}{% endfor %}{{ n.v }}""",
}
TEMPLATES = ["{{ $A }}", "{{ [$N] }}", "{{ $S }}", "<{{ $S }}>", "{{ $L }}", "{{ [$B, $A] }}", "$T", "$T$T$T", "[$T]$D"]
SPACES = "\t\x0b\x0c\x1f\xa0\u2003\u3000"

SCALARS = r"""a ;; two words ;; yes ;; No ;; on ;; y ;; ~ ;; null ;; 1 ;; -1 ;; 0644 ;; 0o17 ;; 0x1F ;; 0b11 ;; 1_000
    ;; 1:30 ;; 1.5 ;; 1e3 ;; 1.0e+3 ;; .5 ;; 08 ;; 2001-02-03 ;; 2001-02-03T04:05:06Z ;; 'it''s' ;; "a\tb\u00e9"
    ;; '' ;; a: b ;; a #c ;; - ;; !!str 1 ;; !!float 1 ;; é日 ;; [1, b, {c: d}] ;; {a: 1, a: 2} ;; @a ;; a:b ;; ="""
DUMPED = ["", " a", "a: b", "yes", "1", "1e3", "null", "é", "a\nb\n", "it's", "# c", "- x", "word " * 30, "\t", "~"]


@dataclass(frozen=True)
class Case:
    """One template, and the variables that it names."""

    template: str
    variables: dict[str, Any]


def forms(rule: str) -> list[str]:
    """The forms of one rule."""
    return [form.strip() for form in rule.split(";;")]


def expand(rng: random.Random, text: str, depth: int) -> str:
    """Replace each `$x` by one of its forms."""

    def choose(match: re.Match[str]) -> str:
        name = match[1]
        branches = name in BRANCHES and depth > 0 and rng.random() < 0.6
        form = rng.choice(forms((BRANCHES if branches else LEAVES)[name]))
        if name == "D":
            return form.replace("\\n", "\n").replace("\\s", " ")
        return expand(rng, form, depth - branches)

    return re.sub(r"\$([A-Z])", choose, text)


def named_variables(text: str) -> dict[str, Any]:
    """The variables that `text` reads, also through lazy ones."""
    found = {name: VARIABLES[name] for name in re.findall(r"\w+", text) if name in VARIABLES}
    for value in list(found.values()):
        if isinstance(value, str) and "{{" in value:
            found |= named_variables(value)
    return found


def yaml_node(rng: random.Random, indent: int, depth: int) -> str:
    """What follows a key or a dash."""
    margin = "\n" + " " * indent
    children = (yaml_node(rng, indent + rng.choice([1, 2, 4]), depth - 1) for _ in range(rng.randint(1, 3)))
    match rng.randrange(6) if depth else 0:
        case 1:
            return "".join(f"{margin}-{child}" for child in children)
        case 2 | 3:
            return "".join(f"{margin}{rng.choice(['a', 'b', 'on', '1', 'c d'])}:{child}" for child in children)
        case 4:
            body = "".join(margin + " " + rng.choice(["x", "", " y", "z z"]) for _ in range(3))
            return " " + rng.choice(["|", ">", "|-", ">+"]) + body
    return " " + rng.choice(forms(SCALARS))


def value(rng: random.Random, depth: int) -> Any:
    """Data to write as YAML or JSON."""
    match rng.randrange(4) if depth else 0:
        case 1:
            return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 2 | 3:
            return {rng.choice(DUMPED): value(rng, depth - 1) for _ in range(rng.randrange(4))}
    return rng.choice([*DUMPED, 0, -1.5, 1e17, True, None])


def cases(seed: int) -> Iterator[Case]:
    """An endless stream: mostly templates, with YAML to read and to write in between."""
    rng = random.Random(seed)
    while True:
        match rng.randrange(10):
            case 0:
                document = "top:" + yaml_node(rng, 1, 3) + rng.choice(["", "\n"])
                yield Case("<{{ document | from_yaml }}>", {"document": document})
            case 1:
                writer = rng.choice(["to_yaml", "to_nice_yaml", "to_nice_yaml(indent=2, width=40)", "to_nice_json"])
                yield Case("{{ data | " + writer + " }}", {"data": value(rng, 3)})
            case _:
                template = expand(rng, rng.choice(TEMPLATES), 3)
                if rng.randrange(20) == 0:
                    template = template.replace(" ", rng.choice(SPACES))
                yield Case(template, named_variables(template))
