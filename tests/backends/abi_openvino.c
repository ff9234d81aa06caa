/* Our declarations of OpenVINO's C interface, against the vendor's headers. */
#include "support/suite.h"

#if __has_include(<openvino/c/openvino.h>)
#include "backends/openvino/abi.h"

#include <openvino/c/openvino.h>

#define SAME_FIELD(ours, our_field, theirs, their_field)                 \
    expect(offsetof(ours, our_field) == offsetof(theirs, their_field) && \
           sizeof(__typeof__(((ours *)NULL)->our_field)) == sizeof(__typeof__(((theirs *)NULL)->their_field)))

TEST(test_structs_have_the_vendors_layout) {
    expect(sizeof(ovc_version) == sizeof(ov_version_t) && sizeof(ovc_shape) == sizeof(ov_shape_t));
    expect(sizeof(ovc_range) == sizeof(ov_dimension_t) && sizeof(ovc_partial_shape) == sizeof(ov_partial_shape_t));
    expect(sizeof(ovc_node_profile) == sizeof(ov_profiling_info_t) && (int)OVC_INVALID_PARAMETER == INVALID_C_PARAM);
    SAME_FIELD(ovc_node_profile, node_type, ov_profiling_info_t, node_type);
    SAME_FIELD(ovc_profile, count, ov_profiling_info_list_t, size);
    expect(sizeof(ovc_devices) == sizeof(ov_available_devices_t));
    SAME_FIELD(ovc_devices, names, ov_available_devices_t, devices);
    SAME_FIELD(ovc_devices, count, ov_available_devices_t, size);
    SAME_FIELD(ovc_version, build, ov_version_t, buildNumber);
    SAME_FIELD(ovc_version, description, ov_version_t, description);
    SAME_FIELD(ovc_shape, rank, ov_shape_t, rank);
    SAME_FIELD(ovc_shape, dims, ov_shape_t, dims);
    SAME_FIELD(ovc_range, min, ov_dimension_t, min);
    SAME_FIELD(ovc_range, max, ov_dimension_t, max);
    SAME_FIELD(ovc_partial_shape, rank.min, ov_partial_shape_t, rank.min);
    SAME_FIELD(ovc_partial_shape, rank.max, ov_partial_shape_t, rank.max);
    SAME_FIELD(ovc_partial_shape, dims, ov_partial_shape_t, dims);
}

#define CHECK_TYPE(dtype, name, number) assert_int_equal(name, number);
TEST(test_enumerations_have_the_vendors_numbers) {
    assert_int_equal(OK, 0);
    OVC_TYPES(CHECK_TYPE)
}

/* The layouts agree, so the vendor's structs may stand in for ours. */
#define ovc_version ov_version_t
#define ovc_devices ov_available_devices_t
#define ovc_shape ov_shape_t
#define ovc_profile ov_profiling_info_list_t
#define ovc_partial_shape ov_partial_shape_t
#define CHECK_FUNCTION(result, name, ...) \
    expect_that(__builtin_types_compatible_p(__typeof__(ov_##name), result(__VA_ARGS__)), "ov_%s differs", #name);

TEST(test_functions_have_the_vendors_prototypes){OVC_FUNCTIONS(CHECK_FUNCTION) OVC_OPTIONAL_FUNCTIONS(CHECK_FUNCTION)}
#else
TEST(test_declarations_match_the_vendors_headers) {
    skip_because("OpenVINO's headers are not under RABBET_WHEELS");
}
#endif
