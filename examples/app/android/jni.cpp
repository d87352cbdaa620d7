#include <jni.h>

#include "../classify.h"

extern "C" JNIEXPORT jfloat JNICALL Java_com_example_stripes_Stripes_upright(JNIEnv *env, jobject, jobject frame,
                                                                            jint row_bytes) {
    auto *pixels = static_cast<const uint8_t *>(env->GetDirectBufferAddress(frame));
    jlong needed = jlong{row_bytes} * (FRAME_HEIGHT - 1) + FRAME_WIDTH;
    bool fits = pixels && row_bytes >= FRAME_WIDTH && env->GetDirectBufferCapacity(frame) >= needed;
    float upright = 0;
    const char *error = fits ? classify(pixels, row_bytes, &upright) : "The frame is too small, or is no direct buffer.";
    if (error) env->ThrowNew(env->FindClass("java/lang/IllegalStateException"), error);
    return upright;
}
