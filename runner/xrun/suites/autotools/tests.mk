# Is read after each of a project's Makefiles, to build what its tests need, and by list_tests.sh to ask about them.

xrun_support = $(foreach name,$(filter $(addprefix %check_,LIBRARIES LTLIBRARIES SCRIPTS DATA HEADERS),$(.VARIABLES)),$($(name)))

.PHONY: xrun-support xrun-programs xrun-nothing xrun-walk xrun-folder
xrun-support: $(xrun_support)
xrun-programs: $(check_PROGRAMS)
xrun-nothing:

ifdef XRUN_LIST
xrun_tests := $(foreach test,$(TESTS),$(or $(wildcard $(test)),$(test)))
xrun_log = $(if $(filter $(TEST_EXTENSIONS),$(suffix $(test))),$(basename $(test)),$(test)).log
# Under the option serial-tests there are no logs.
xrun_logged := $(if $(TEST_SUITE_LOG),$(xrun_tests))
xrun-logs: $(TEST_SUITE_LOG) $(foreach test,$(xrun_logged),$(xrun_log))
$(foreach test,$(xrun_logged),$(eval $$(TEST_SUITE_LOG): $$(xrun_log))$(eval $$(xrun_log): $$(test)))
endif

# The walk takes the same way through the same targets as `make check`, with other recipes. So each variable has the
# value that the real recipe would see, whichever target, pattern or outer make has set it.
ifdef XRUN_OLD_FILES
xrun_of_folder = am__cd BUILT_SOURCES TESTS TEST_EXTENSIONS TEST_LOGS TEST_SUITE_LOG xrun_support xrun_tests \
	$(filter %_PROGRAMS,$(.VARIABLES))
xrun_of_test := AM_TESTS_ENVIRONMENT TESTS_ENVIRONMENT AM_TESTS_FD_REDIRECT DISABLE_HARD_ERRORS XFAIL_TESTS SHELL \
	$(filter %LOG_COMPILE,$(.VARIABLES)) \
	$(foreach name,$(filter %LOG_DRIVER,$(.VARIABLES)),$(name) $(name)_FLAGS AM_$(name)_FLAGS)
xrun_list = sh "$$XRUN_LIST"
xrun_make = $(xrun_list) make $(AM_MAKEFLAGS)
xrun_show = $(info xrun-in $(CURDIR))$(info xrun-target $@)$(foreach name,$1,$(info xrun-variable $(name) $($(name))))\
	$(xrun_list) environment
# A folder's own tests come last, unless SUBDIRS has a dot for them.
xrun_enter = for folder in $(SUBDIRS) $(if $(filter .,$(SUBDIRS)),,.); do \
	if [ $$folder = . ]; then $(xrun_make) $1; else $(xrun_list) folder $$folder $(AM_MAKEFLAGS); fi || exit; done

.NOTPARALLEL:
xrun-folder: ; $(call xrun_show,$(xrun_of_folder))

# Each Makefile that Automake writes has this variable.
ifdef am__cd
.PHONY: check check-recursive check-am check-TESTS $(TEST_SUITE_LOG) $(foreach test,$(xrun_logged),$(xrun_log))
xrun-walk: check
# With BUILT_SOURCES, `check` takes its next step in its recipe, and not as a prerequisite.
check: ; $(if $(filter check-am check-recursive,$^),:,$(xrun_make) check-$(if $(SUBDIRS),recursive,am))
check-recursive: ; $(call xrun_enter,check-am)
check-am: ; $(xrun_make) xrun-folder check-TESTS
check-TESTS: ; $(if $(TEST_SUITE_LOG),$(xrun_make) $(TEST_SUITE_LOG),$(call xrun_show,$(xrun_of_test)))
$(TEST_SUITE_LOG): ; :
$(foreach test,$(xrun_logged),$(eval $$(xrun_log): $$(test) ; $$(call xrun_show,$$(xrun_of_test))))
else
xrun-walk: ; $(call xrun_enter,xrun-folder)
endif
endif
