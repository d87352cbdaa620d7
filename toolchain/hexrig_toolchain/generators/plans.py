"""A plan changes the pipeline of a generator that was not written for it. It has one instruction on each line.

    plain          drop the schedule: each Func that it stores is computed once, serially, where it is needed
    inline         with `plain`, store only what Halide must
    loops          with `plain`, a Python generator keeps its splits, which `rfactor` may need
    root NAME      compute that Func at the root, so that it is stored at all; `root *` is every Func
    stores NAME    trace its stores and realizations
    loads NAME     trace its loads
    ramps          on HVX, trace a vector's coordinates in the short form of c/mends/trace_ramps.h
    as TARGET      tell the generator that this is its target
    cpu            ignore `.hexagon()`
    list           only list the Funcs, as any of the above does
    stop           compile nothing

python_plans.py follows a plan for a Python generator, and c/generators/plans.cpp for a C++ one. Each reads and writes
the files below, in Halide's output folder.
"""

PLAN = "plan"
FUNCS = "funcs"  # the name of each Func, on a line
PIPELINE = "pipeline"  # as Halide serialises it
# That leaves out the arguments' constraints, and printing them would round a float. So they ride in a small pipeline,
# which has a requirement for each argument. Its message describes the argument, and then labels each constraint.
ARGUMENTS = "arguments"
ZEROS = "zeros"  # the sign of each float constant that is zero, which serialising loses
AUTOSCHEDULER = "autoscheduler"  # NAME=VALUE on each line, for the autoscheduler and its settings
SOURCES = "sources"  # a JSON list of the user's source files
