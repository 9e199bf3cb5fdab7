"""Reading strace's log. A line that is lost there would let an outdated step pass for done."""

import pytest

from xrun.build.activity import TraceReader

SIDE_BY_SIDE = """\
1 execve("/usr/bin/ninja", ["ninja"], 0x7ffd /* 9 vars */) = 0
1 clone3(0x7ffd, 88 <unfinished ...>
2 execve("/bin/sh", ["/bin/sh", "-c", "cc a.c"], 0x7ffd /* 9 vars */ <unfinished ...>
1 <... clone3 resumed>)   = 2
2 <... execve resumed>)   = 0
1 vfork()                 = 3
3 execve("/bin/sh", ["/bin/sh", "-c", "cc b.c"], 0x7ffd /* 9 vars */) = 0
2 openat(AT_FDCWD</w>, "a.h", O_RDONLY <unfinished ...>
3 newfstatat(AT_FDCWD</w>, "b.h",  <unfinished ...>
2 <... openat resumed>)   = 3</w/a.h>
3 <... newfstatat resumed>0x7ffd, 0) = -1 ENOENT (No such file or directory)
{odd}
2 +++ exited with 0 +++
3 +++ exited with 0 +++
1 +++ exited with 0 +++
"""


def commands_of(odd):
    reader, log = TraceReader(), SIDE_BY_SIDE.format(odd=odd).encode()
    for start in range(0, len(log), 7):
        reader(log[start : start + 7])
    return reader.by_command("/w")[1]


def test_calls_that_interrupt_each_other_are_put_together():
    a, b = commands_of('3 openat(AT_FDCWD</w>, "b.o", O_WRONLY|O_CREAT, 0666) = 3</w/b.o>').values()
    assert (a.read, a.missed, a.written) == ({"/w/a.h"}, set(), set())
    assert (b.read, b.missed, b.written) == (set(), {"/w/b.h"}, {"/w/b.o"})


@pytest.mark.parametrize(
    ("odd", "doubted"),
    [
        ("3 vfork() = ? ERESTARTNOINTR (To be restarted)", []),
        ('3 openat(AT_FDCWD</w>, "b.h", O_RDONLY', ["cc b.c"]),
        ("2 <... openat resumed>) = 4</w/c.h>", ["cc a.c"]),
        ("1 something new", ["cc a.c", "cc b.c"]),
        ('9 access("c.h", R_OK) = 0', ["cc a.c", "cc b.c"]),
    ],
)
def test_a_line_that_cannot_be_placed_casts_doubt_on_its_step(odd, doubted):
    assert [name for name, activity in commands_of(odd).items() if activity.failed] == doubted
