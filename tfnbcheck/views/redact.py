"""Taking names, addresses and secrets out of text that will be saved or shared.

`outside` is for text that others wrote, and removes much. `own` and `command` are for our advice, and touch only its
paths. Any thread may call them: they import nothing, start no process and ask no name server.

Time is linear in the text. To keep it so, a repeat is either bounded or followed by nothing that can fail.
"""

from __future__ import annotations

import getpass
import os
import re
import socket
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Callable, Iterable, NamedTuple

if sys.platform != "win32":
    import pwd

__all__ = ["command", "outside", "own"]


def outside(text: str, strict: bool = False) -> str:
    """Remove terminal escapes, secrets, addresses and hosts' names, and shorten the home folder.

    `strict` also removes every user's home folder, and this user's name.
    """
    text = _without_escapes(text)
    text = _compiled(_PEM_BLOCK).sub("<token>", text)
    text = _replace_home(text, "~")
    text = "".join(map(_apply_rules, _compiled(_SOME_LINES).findall(text)))
    host = socket.gethostname()
    text = _replace_names(text, [host, host.partition(".")[0]], "<host>")
    if strict:
        text = _replace_names(_without_any_home(text), _user_names(), "<user>")
    return text


def own(text: str, strict: bool = False) -> str:
    """Shorten the home folder and remove GPUs' UUIDs.

    `strict` also removes every user's home folder, and this user's name where it is part of a path.
    """
    text = _replace_home(_without_gpu_uuids(text), "~")
    if strict:
        text = _replace_names(_without_any_home(text), _user_names(), _user_in_path)
    return text


def command(text: str) -> str:
    """`own`, for a command that must still run: a shell expands `~` only at the start of a word, and cmd never does."""
    text = _without_gpu_uuids(text)
    if _is_windows_path(os.path.expanduser("~")):
        return _replace_home(text, "%USERPROFILE%")
    return _compiled(_SHELL_PIECE).sub(_shell_piece, text)


@lru_cache(maxsize=None)
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compiling them all would delay every kernel's start, so each pattern waits for its first use."""
    return re.compile(pattern, re.VERBOSE)


def _before(match: re.Match[str]) -> str:
    """The nearest part of what precedes a match on its line."""
    return match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]


def _after(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 80]


# Terminal escapes

_ESCAPE = r"""
    \x1b (?: \[ [0-?]{0,64} [ -/]{0,4} [@-~]   # CSI: colours, the cursor
           | [\]PX^_] [^\x07\x1b\x9c\n]*       # OSC and its kin: hyperlinks, titles. Their end mark goes by itself
           | [ -/]{0,4} [0-~] )                # the short ones
  | \x9b [0-?]{0,64} [ -/]{0,4} [@-~]          # CSI and OSC as one character
  | \x9d [^\x07\x1b\x9c\n]*
"""
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def _without_escapes(text: str) -> str:
    # A bare carriage return parts two lines. Dropping it would join their words, and hide a name.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _compiled(_CONTROL).sub("", _compiled(_ESCAPE).sub("", text))


# Home folders

_SLASH = r"(?: \\{1,4} | / )"  # repr() and JSON each double a backslash
# A path also starts after a compiler's flag, an ellipsis, or a line break that repr() wrote out.
_PATH_START = r"(?: (?<![\w.~]) (?<!<user>) | (?<=-[IL]) | (?<=\.\.\.) | (?<=\\[nt]) )"
_FOLDER_WORD = r"\w (?: [\w.@$+&-] | '(?=\w) ){0,64} (?<!\.)"
_ANY_HOME = rf"""
    (?P<root> {_PATH_START} (?: [A-Za-z]: )? )?
    (?P<parent> {_SLASH} (?: home[s\d]? | (?P<spaces_allowed> (?i: users ) ) ) {_SLASH} )
    {_FOLDER_WORD}
    (?(spaces_allowed)
        (?: (?: [ ] {_FOLDER_WORD} ){{1,2}} (?= [\\/] )         # the path goes on
          | (?: [ ] (?= [^\W\da-z_] (?!:) ) {_FOLDER_WORD} ){{1,3}}   # it ends, and capitals mark the rest of the name
          | [ ] {_FOLDER_WORD} (?= ["'`;\n] | \Z )
        )?
    )
"""
_SHELL_PIECE = r""" '[^']*'? | "[^"]*"? | [^\s'"]+ """


def _is_windows_path(path: str) -> bool:
    return "\\" in path or path[1:2] == ":"


def _replace_home(text: str, replacement: str) -> str:
    home = os.path.expanduser("~").rstrip("\\/")
    if len(home) <= 3:  # the root, a drive, or no home at all
        return text
    if _is_windows_path(home):
        folders = re.split(r"[\\/]", home)
        pattern = f"(?i:{_SLASH.join(map(re.escape, folders))})"
    elif home in text:
        pattern = re.escape(home)
    else:
        return text
    return _compiled(rf"{_PATH_START} {pattern} (?! [\w@-] | \.\w )").sub(replacement, text)


def _without_any_home(text: str) -> str:
    return _compiled(_ANY_HOME).sub(_any_home, text)


def _any_home(match: re.Match[str]) -> str:
    if match["root"] is None:  # further down a path, as in /mnt/c/Users/name
        return match["parent"] + "<user>"
    return "~"


def _shell_piece(match: re.Match[str]) -> str:
    piece = match[0]
    if piece.startswith("'"):
        return _replace_home(piece, "'\"$HOME\"'")
    piece = _replace_home(piece, "$HOME")
    if piece != match[0] and piece.startswith("$HOME/") and not _before(match)[-1:].strip():
        return piece.replace("$HOME", "~", 1)
    return piece


# This host's name and this user's

# Names that identify nobody. They are also words that a diagnosis reads, or that stand for what was removed.
_COMMON_NAME = r"""(?i:
    . | root | user | admin | home | tmp | app | host | localhost | node | worker | server | linux | ubuntu | windows
  | cuda | cudnn | gpu | cpu | tpu | nvidia | driver | kernel | device | memory | library | version | error
  | tensorflow | tf | keras | jax | torch | numpy | python | conda | jupyter | token | address | path | query | uuid
)"""


def _user_names() -> list[str]:
    names = [re.split(r"[\\/]", os.path.expanduser("~").rstrip("\\/"))[-1]]
    with suppress(OSError, KeyError, ImportError):  # a container's user may have no account
        names.append(getpass.getuser())
    if sys.platform != "win32":
        with suppress(OSError, KeyError):
            account = pwd.getpwuid(os.getuid())
            names += [account.pw_name, account.pw_gecos.partition(",")[0].strip()]
    return names


def _name_pattern(name: str) -> str:
    """A whole word, in any letter case. "J Roe" is also written j.roe, J_Roe and J%20Roe."""
    spelling = r"(?: [ ._-] | %20 )?".join(map(re.escape, name.split()))
    return rf"(?: (?<![A-Za-z0-9]) | (?<=\\[nt]) ) (?i:{spelling}) (?![A-Za-z0-9])"


def _replace_names(text: str, names: Iterable[str], replacement: str | Callable[[re.Match[str]], str]) -> str:
    for name in sorted(set(names), key=lambda name: (-len(name), name)):  # a short name may be part of a long one
        if name.strip() and not _compiled(_COMMON_NAME).fullmatch(name):
            text = _compiled(_name_pattern(name)).sub(replacement, text)
    return text


def _user_in_path(match: re.Match[str]) -> str:
    follows_slash = _compiled(r"[\\/~] [\w.@+-]{0,64} $").search(_before(match))
    leads_to_slash = _compiled(r"[\w.@+-]{0,64} [\\/]").match(_after(match))
    return "<user>" if follows_slash or leads_to_slash else match[0]


# Secrets

_PEM_BLOCK = r"""
    -----BEGIN [ A-Z0-9]{1,40} -----
    (?: (?: [^-] | -(?!----) ){0,16384} -----END [ A-Z0-9]{1,40} -----
      | (?: (?: \s | \\n ){1,16} [A-Za-z0-9+/=]{16} [\w+/=.-]* )*   # cut short: as far as it looks like a key
    )
"""
_KNOWN_TOKEN = r"""
    (?: hf_ | gh[pousr]_ | npm_ | [sr]k_live_ | [sr]k_test_ | gsk_ ) [A-Za-z0-9]{16,}
  | (?: AKIA | ASIA ) [A-Z0-9]{16,}
  | (?: github_pat_ | glpat- | xox[abeprs]- | nvapi- | pypi-Ag | AIza | ya29\. | GOCSPX- ) [\w.-]{16,}
  | (?: (?<![A-Za-z0-9]) | (?<=\\[nt]) ) (?: sk- | eyJ | dapi(?=[0-9a-f]{32}) ) [\w.-]{16,}   # also parts of words
"""

# The end of a name that says that its value is secret.
_LABEL = r"""
    (?: (?P<phrase> (?i: pass (?: words? | wd | phrase ) ) )
      | (?i: secret (?: s\b )? | credentials? )
      | (?i: token (?! [_-] (?: ids? | type | count | len | index | embed | and_ ) ) )   # not a language model's
      | (?i: (?: api | access | account | private | secret | client | auth | licen[cs]e | encryption | signing
               | subscription | master | app ) [ _-]? keys? )
      | (?i: (?: amz- | goog- | hub- | access | oauth_ ) signature )   # alone, the word means a function's signature
      | (?i: signature (?= = [A-Za-z%+/]{0,64} \d [A-Za-z0-9%+/]{8} ) )
      | (?i: (?<![a-z]) (?: sig | pass | auth | pwd ) (?= ["']? [ ]? = [ ]? [^/~] | ["'] : ) )
      | _KEY | _PASS
    )
    (?: [_-] [\w-]{1,32} | \d{1,3} | Key | Value | String )?
"""
# Without its closing quote, a value runs to the end of the line.
_QUOTED = r"""
    (?P<opening> [bfru]? (?P<quote> "{3} | '{3} | \\?["'] | ` ) )
    (?: (?! (?P=quote) ) (?: \\. | . ) )*
    (?: (?P=quote) (?: \w | (?P=quote) ) .* )?   # that quote opened something: the value's end is unknown
"""
_BRACKETED = r"(?: \( [^)\n]* | \[ [^\]\n]* | \{ [^}\n]* ) \S*"
_WORD = r"\S+"
# A password may hold spaces. After "password: " it ends with the line, and in a connection string at the semicolon.
_PHRASE = r"""
    (?(gap) \S .*
          | (?: <token> | (?!<token>) [^\s;=] [^;=\n]{0,64} ) (?= ; (?: \s | \Z | [\w ]{1,32} = ) ) )
"""
_LABELLED = rf"""
    (?P<label>
        {_LABEL} (?: \\?["'] \]? )?
        (?: : [ ] (?: str | bytes | Optional\[str\] ) [ ] = [ ]
          | [ \t]{{0,40}} (?: := | => | = (?!=) | : (?!:) ) (?P<gap> [ \t]{{1,40}} )?
          | (?: [ ]? == [ ]? | (?<=["']) , [ ]? | (?<!["']) [ (] ) (?= b? ["'] )   # only before a quoted value
        )
    )
    (?: {_QUOTED} | (?P<bare> (?(phrase) {_PHRASE} | (?!) ) | {_BRACKETED} | {_WORD} ) )
"""
_OPTION = rf"""
    (?P<label> (?<![\w-]) --? [\w.-]{{0,40}}? (?: {_LABEL} | (?<=-) (?: key | pass | auth ) ) [ \t]{{1,40}} (?!--) )
    (?: {_QUOTED} | (?P<bare> {_WORD} ) )
"""
_HEADER = rf"""
    (?P<label>
        (?i: authorization | cookies? ) (?: \\?["'] \]? )? [ ]? (?: [:=] | (?<=["']) , ) [ \t]{{0,40}}
        (?: (?i: basic | bearer | digest | token ) [ ] )?
    )
    (?: {_QUOTED} | (?P<bare> \S .* ) )
"""
_BEARER = r"(?P<label> \b (?i: bearer ) [ ] ) (?! [a-z]{1,15} \b (?! [.~+/=-] \w ) ) [\w.~+/=-]{8,}"
_XML_ELEMENT = rf"(?P<label> {_LABEL} > ) [^<\n]{{1,512}} (?= </ )"
# curl's -u name:password, and a line of .netrc.
_LOGIN = r"""
    (?P<label> (?<!\S) (?: -u | --user ) [ =] (?= [^\s:]{1,64} : ) | \b login [ ] \S{1,64} [ ] password [ ] ) \S+
"""


def _secret_value(match: re.Match[str]) -> str:
    if match["bare"] is None:
        return match["label"] + match["opening"] + "<token>"
    value = match["bare"]
    punctuation = value[len(value.rstrip(",;)]}\"'`")) :]  # most likely the sentence's own
    return match["label"] + "<token>" + punctuation


# Identifiers and addresses

_GPU_UUID = r"\b (?: GPU | MIG ) - [0-9a-fA-F]{8} [0-9a-fA-F-]{0,28}"
_UUID = r"[0-9a-fA-F]{8} (?: - [0-9a-fA-F]{4} ){3} - [0-9a-fA-F]{12}"
_MAC_ADDRESS = r"(?<![\w:]) [0-9a-fA-F]{2} (?: : [0-9a-fA-F]{2} ){5} (?! :?\w )"
# Addresses in use begin with 2, 3 or f, which keeps out C++ names, times and PCI bus ids.
_IPV6 = r"""(?i:
    (?<!\w) (?= [a-f]{0,3} \d ) [23f] [0-9a-f]{3}
    (?: (?: : [0-9a-f]{1,4} ){7} | (?: : [0-9a-f]{1,4} ){0,6} :: (?: [0-9a-f]{1,4} (?: : [0-9a-f]{1,4} ){0,6} )? )
    (?: (?: \. \d{1,3} ){3} )? (?: % \w{1,16} )? (?!\w)
)"""
_OCTET = r"(?: 25[0-5] | 2[0-4]\d | 1\d\d | [1-9]?\d )"
_IPV4 = rf"""
    (?: (?<![A-Za-z0-9]) | (?<=\\[nt]) ) (?<! \w\. ) (?P<first> {_OCTET} ) (?: \. {_OCTET} ){{3}}
    (?! [A-Za-z0-9] | \.\d )
"""

# CUDA's libraries have versions of four parts, so only the words around such a number tell it from an address.
_VERSIONED = r"""
    (?: version | cud(?:a|nn) | cu(?:blas|fft|rand|solver|sparse|pti|tensor) | nv(?:cc|rtc|infer|jitlink) | nccl
      | tensorrt | opencv | -cu1\d )
"""
_VERSION_FOLLOWS = rf"""(?i: (?: [=<>~!]= | \w[<>] | {_VERSIONED} [\w-]{{0,24}} [ \t:=("'|/\\,.\d]{{0,160}} ) $ )"""
_ABOUT_VERSIONS = rf"(?i: {_VERSIONED} | install | require | librar | \w- $ )"
_ADDRESS_FOLLOWS = r"""(?i:
    (?<![a-z]) (?: ip | ipv4 | addr | address | host | server | peer | client | node | to | from | at | on | via )
    [ :=("']{1,4} $
)"""
_PORT = r"[:<] \d | [ ] port \b"
_HIGHEST_MAJOR_VERSION = 13
_PRIVATE_NETWORK = 10  # also the major version of cuRAND and TensorRT, which must then be named just before


def _without_gpu_uuids(text: str) -> str:
    return _compiled(_GPU_UUID).sub("GPU-<uuid>", text)


def _is_version(match: re.Match[str]) -> bool:
    if _compiled(_PORT).match(_after(match)):
        return False
    before, major = _before(match), int(match["first"])
    if major > _HIGHEST_MAJOR_VERSION:
        return before.lower().endswith(("==", "version ", "version: "))
    if _compiled(_VERSION_FOLLOWS).search(before):
        return True
    if major == _PRIVATE_NETWORK or _compiled(_ADDRESS_FOLLOWS).search(before):
        return False
    return bool(_compiled(_ABOUT_VERSIONS).search(before))


def _ipv4(match: re.Match[str]) -> str:
    return match[0] if match["first"] in ("0", "127") or _is_version(match) else "<address>"


# URLs and other hosts

_LOOPBACK = r"(?i: localhost | 127 (?: \.\d{1,3} ){3} | 0\.0\.0\.0 | \[ ::1? \] )"
_PUBLIC_SITE = r"""(?i:
    (?: (?: www | docs | developer | download | learn | support | blog | discuss | forums ) \. ){0,2}
    (?: tensorflow\.org | keras\.io | nvidia\.com | github\.com | aka\.ms | microsoft\.com | apple\.com | python\.org
      | numpy\.org | pytorch\.org | jupyter\.org | openxla\.org | jax\.dev | protobuf\.dev | kernel\.org
      | stackoverflow\.com | (?: developers | cloud ) \.google\.com | (?: jax | ipywidgets ) \.readthedocs\.io
      | pip\.pypa\.io | goo\.gl )
)"""
# A password may hold any character, even @ and /. Digits and a slash after the colon are a port, though.
_URL_USER = r""":// (?: [^\s/:@\[]{0,256} : (?! \d{1,5} / ) \S{0,512} | [^\s/?\#"']{1,512} ) @"""
_URL = r"""
    (?P<start> :// (?: <token>@ )? )
    (?P<host> <\w{1,8}> | \[ [\w:.%]{2,64} \] | [\w.-]{0,252} \w )
    (?P<port> : \d{1,5} )?
    (?P<rest> [/?\#] (?: [^\s"'`<>] | <\w{1,8}> )* )?
"""
# HTTP libraries also print a query without its URL.
_QUERY = r"""(?P<label> [?&] ) [\w.%;-]{1,64} = [^\s"'`]*"""

_HOST = r"[A-Za-z0-9] (?: [\w.-]{0,252} [A-Za-z0-9] )?"
_USER_AT_HOST = r"""
    (?<![\w.+%-]) (?: [\w.+%-]{1,64} : (?: [^\s@:/\\<>]{0,64} ) | [\w.+%-]{1,64} ) @
    (?: <host> | <address>
      | (?! (?: plt | main | v\d ) \b ) [^\W\d_] (?: [^\W_] | - ){1,62} (?: \. (?: [^\W_] | - ){1,63} ){0,8}
      | [A-Za-z0-9-]{1,63} (?: \. [A-Za-z0-9-]{1,63} ){0,8} \. [A-Za-z]{2,24} )
    (?! [\w@-] )   # not memcpy@GLIBC_2.14 or a mangled C++ name; nor, above, a stub or a git revision
"""
_UNC_HOST = rf"""
    (?P<label> (?<! [^\s"'`=(\[;,] ) (?: \\{{4}} | \\{{2}} (?= [\w.-]{{1,255}} \\ (?!\\) ) ) | \\UNC\\{{1,2}} )
    (?! wsl\b ) {_HOST} (?= \\ )
"""
_LABELLED_HOST = rf"""
    (?P<label>
        (?: (?i: host_?name | node_?name | computername | node_?list | master_addr ) ["']? [ ]? [:=]
          | (?i: (?<![a-z]) (?: host | server | ip | data[ ]source ) ) (?: = | ["'] : )
          # TensorFlow also calls the CPU "host", as in "bytes on host: CUDA_ERROR_OUT_OF_MEMORY".
          | (?i: (?: (?<![a-z] [ ]) \b | for[ ] | resolve[ ] | local[ ] | remote[ ] | unknown[ ] ) host ) [ ]{{0,16}} :
          | on[ ]this[ ]host[ ]\( | in[ ]binary[ ]running[ ]on[ ] | resolve[ ] (?: hostname[ ] | (?=') )
          | connect[ ]to[ ] (?: host[ ] )? (?= \S{{1,255}} [ ]port[ ] )
          | --host (?: name )? [ ]
        )
        [ ]{{0,16}} ["']? (?: tcp: )?
    )
    (?! {_LOOPBACK} (?![\w.-]) | tcp: | \d{{1,5}} (?![\w.-]) | (?: None | True | False ) \b )
    {_HOST} (?: \[ [\d,-]{{1,255}} \] )? (?: , {_HOST} (?: \[ [\d,-]{{1,255}} \] )? (?! [\w=] ) )*
"""
_CLUSTER_HOST = rf"""
    (?P<label>
        (?<![\w.-]) (?= {_HOST} : \d{{1,8}} : \d{{1,8}} [ ] \[ \d{{1,3}} \] )   # NCCL
      | \[ (?= [A-Za-z] [A-Za-z0-9.-]{{0,252}} (?: : \d{{5,8}} [\]:] | \] \[\[ ) )   # Open MPI, UCX
      | \b on[ ]node[ ] (?= {_HOST} [ ] exited )
      | \b srun: [ ] error: [ ] (?= \S{{1,255}} : [ ] task )   # Slurm
      | \b (?: JOB | STEP ) [ ] [\w.]{{1,32}} [ ] ON [ ]
      | \b slurmstepd-
      | \. tfevents \. \d{{1,12}} \.   # TensorBoard's files are named for the host
    )
    (?! {_LOOPBACK} : ) {_HOST} (?: \[ [\d,-]{{1,255}} \] )?
"""
_CLOUD_HOST = r"\b (?: ip | ec2 ) (?: - \d{1,3} ){4} \b"

# The last part of a DNS name. Those that are also a file's extension (.cc, .py, .so, .sh, .pt, .md) are left out.
_DOMAIN = r"""
    (?: com | org | net | edu | gov | mil | io | ai | dev | cloud | co | xyz | tech | arpa
      | internal | local | localdomain | lan | corp | intranet | cluster | svc | example | invalid
      | au | be | br | ca | ch | cn | cz | de | dk | es | eu | fi | fr | hk | il | it | jp | kr | nl | no | nz | ru | se
      | sg | tw | uk | us | (?: ac | co | com | edu | gov | org ) \. [a-z]{2} )
"""
_DNS_NAME = rf"""
    (?<![\w-]) (?<! \w\. ) (?: [\w-]{{1,63}} \. ){{1,10}}
    (?<! \.\d\. ) (?! [A-Z][a-z]{{1,2}} \b )   # not 2.22.0.dev, or a sentence that lacks its space
    (?i: {_DOMAIN} ) (?! [\w(-] | \.\w )
"""
# Modules and attributes share endings with DNS names: tf.io, self.net, google.protobuf.internal.
_PYTHON_NAME = r"""
    (?: tf (?: p | io | ds | _keras )? | tensor (?: flow | board ) \w{0,16} | keras | jax (?: lib )? | torch\w{0,8}
      | np | numpy | scipy | pandas | skimage | sklearn | plotly | astropy | dask | distributed | absl
      | google\.protobuf | threading | _thread | self | model | args | config )
    \. (?! .{0,640} \b (?: com | org | edu | corp | lan | svc | example ) \b )
"""
_MODULE_FOLLOWS = r"(?: \b import[ ] | module[ ] (?: named[ ] )? ' | \b from[ ]' ) $"

# Small numbers after a colon are mostly line numbers, or a tensor's outputs.
_LIKELY_PORT = r": (?: 22 | 80 | 443 | [1-9]\d{3,4} ) (?! \w | [.:/-] \d )"
_HOST_AND_PORT = rf"(?<![\w./\\-]) [A-Za-z] [A-Za-z0-9.-]{{1,252}} (?= {_LIKELY_PORT} )"
_NOT_A_HOST = r"""
    [A-Z]{1,32}
  | .{1,252} \. (?: c | cc | cpp | cxx | cu | cuh | h | hpp | inc | py | pyx | pyi | ipynb | go | rs | js | java | mm
                  | proto | pbtxt | mlir | ll | ptx | txt | log | json | yaml | yml | csv | sh | so | dll | \d{1,9} )
  | (?i: localhost | port | pid | tid | id | line | code | errno | error | status | size | bytes | shape | dim | length
       | count | total | limit | free | used | memory | step | steps | epoch | batch | iter | iteration | loss | time
       | seed | index | rank | task | version | cuda | cudnn | driver | value | min | max | samples | params )
"""


def _url(match: re.Match[str]) -> str:
    """Any query may be signed, and a private site's path may hold a key or a name, so neither is looked into."""
    host, rest = match["host"], match["rest"] or ""
    inside = rest.rstrip(".,;:)]}")
    punctuation = rest[len(inside) :]
    path, has_query, _ = inside.partition("?")
    if "=" in path.partition("#")[2]:
        path, has_query = path.partition("#")[0], "?"
    if not _compiled(f"{_PUBLIC_SITE} | {_LOOPBACK}").fullmatch(host):
        host = "<host>"
        if path.strip("/"):
            path = "/<path>"
    query = "?<query>" if has_query else ""
    return match["start"] + host + (match["port"] or "") + path + query + punctuation


def _dns_name(match: re.Match[str]) -> str:
    name = match[0]
    if _compiled(_PUBLIC_SITE).fullmatch(name) or _compiled(_PYTHON_NAME).match(name):
        return name
    if _compiled(_MODULE_FOLLOWS).search(_before(match)) or _after(match).startswith(" import "):
        return name
    return "<host>"


def _host_before_port(match: re.Match[str]) -> str:
    return match[0] if _compiled(f"{_NOT_A_HOST} | {_PUBLIC_SITE}").fullmatch(match[0]) else "<host>"


class _Rule(NamedTuple):
    """A replacement within a line. Its pattern is slow, so it is tried only near a quick clue in lower case."""

    clue: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]


_LABEL_CLUE = "pass | pwd | secret | token | key | credential | sig | auth"
_HOST_LABEL_CLUE = r"""
    host (?! /replica ) | node_?(?: name | list ) | computername | _addr | server | ip[="'] | source= | running[ ]on
  | resolve | connect
"""
_CLUSTER_CLUE = r":\d{1,8}[ ]\[ | :\d{5,8}[\]:] | \]\[\[ | [ ]on[ ] | srun | slurm | tfevents"
_EVERYWHERE = ""
_SOME_LINES = r"[\s\S]{1,500} .* \n?"  # whole lines, few enough that most rules find no clue in them

# In this order: a secret goes whole before a part of it is taken for a host, and a URL before its parts.
_RULES = (
    _Rule("://", _URL_USER, "://<token>@"),
    _Rule("://", _URL, _url),
    _Rule("authorization | cookie", _HEADER, _secret_value),
    _Rule("bearer", _BEARER, r"\g<label><token>"),
    _Rule(_LABEL_CLUE, _LABELLED, _secret_value),
    _Rule(_LABEL_CLUE, _OPTION, _secret_value),
    _Rule("</", _XML_ELEMENT, r"\g<label><token>"),
    _Rule("-u | login", _LOGIN, r"\g<label><token>"),
    _Rule("[?&]", _QUERY, r"\g<label><query>"),
    _Rule(_EVERYWHERE, _KNOWN_TOKEN, "<token>"),
    _Rule("gpu- | mig-", _GPU_UUID, "GPU-<uuid>"),
    _Rule("-[0-9a-f]{4}-", _UUID, "<uuid>"),
    _Rule(":: | :[0-9a-f]{1,4}:[0-9a-f]{1,4}:[0-9a-f]{1,4}:", _IPV6, "<address>"),
    _Rule(":..:..:..:", _MAC_ADDRESS, "<address>"),
    _Rule(r"\.\d{1,3}\.\d{1,3}\.\d", _IPV4, _ipv4),
    _Rule("@", _USER_AT_HOST, "<user>@<host>"),
    _Rule(r"\\\\ | \\unc", _UNC_HOST, r"\g<label><host>"),
    _Rule(_HOST_LABEL_CLUE, _LABELLED_HOST, r"\g<label><host>"),
    _Rule(_CLUSTER_CLUE, _CLUSTER_HOST, r"\g<label><host>"),
    _Rule(rf"\. {_DOMAIN} \b", _DNS_NAME, _dns_name),
    _Rule(r"-\d{1,3}-\d{1,3}-", _CLOUD_HOST, "<host>"),
    _Rule(_LIKELY_PORT, _HOST_AND_PORT, _host_before_port),
)


def _apply_rules(lines: str) -> str:
    lower_case = lines.lower()
    for rule in _RULES:
        if _compiled(rule.clue).search(lower_case):
            lines = _compiled(rule.pattern).sub(rule.replacement, lines)
    return lines
